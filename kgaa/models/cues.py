"""What the learnt recogniser reads in a row: how the picture looks, and how it has been changing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgaa.models.averages import Average
from kgaa.types import Array

CueMemory = dict[str, Average]


@dataclass(frozen=True)
class Cues:
    scene_seconds: float
    """The time constant of a video's running mean, which stands for its room, its camera and its person."""
    scene_doubt: float
    """The mean is drawn towards the training videos' as if they had been seen for this many seconds."""
    whole: int
    """The components of whole rows. Any after them are of the mean over a grid, whatever lies where."""
    spans: Sequence[float] = (0.5, 1.5, 5.0)
    """The time constants of the averages that a row is compared with. For motion, change and drift."""
    motion_seconds: float = 1.0
    changes: int = 256
    energies: int = 128
    products: int = 20
    """How many of the leading components each kind of cue takes."""

    def scene(self, components: Array, seconds: Array) -> Array:
        """The mean of a whole video, which only training and ``segment`` may use."""
        return seconds @ components / (seconds.sum() + self.scene_doubt)

    def __call__(
        self, components: Array, seconds: Array, memory: CueMemory, scene: Array | None = None
    ) -> tuple[dict[str, Array], CueMemory]:
        """Each kind of cue, (rows, any). Without the whole video's ``scene``, they are causal."""
        later: CueMemory = {}

        def average(name: str, values: Array, span: float) -> Average:
            later[name] = Average.of(values, seconds, span, memory.get(name))
            return later[name]

        if scene is None:
            sums, weights = average("scene", components, self.scene_seconds)
            scene = sums[1:] / (weights[1:] + self.scene_doubt / self.scene_seconds)
        adapted, pooled = np.split(components - scene, [self.whole], axis=1)
        leading = components[:, : min(self.changes, self.whole)]
        quick, change, drift = (average(f"{span}", leading, span).change(leading) for span in self.spans)
        # Place times change tells the direction of a motion, as in a Reichardt detector.
        pairs = (adapted[:, : self.products, None] * quick[:, None, : self.products]).reshape(len(quick), -1)
        cues = {
            "plain": components[:, : self.whole],
            "adapted": adapted,
            "pooled": pooled,
            "change": change,
            "drift": drift,
            "energy": average("energy", np.sqrt(abs(quick[:, : self.energies])), self.motion_seconds).after,
            "direction": average(
                "direction", np.sign(pairs) * np.sqrt(abs(pairs)), self.motion_seconds
            ).after,
        }
        return cues, later
