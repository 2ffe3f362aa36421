"""The training recipes: kgaa's own, the paper's, and the paper's graph-only baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kgaa.errors import OptionError
from kgaa.training.data.dataset import Timeline

PRESETS = ("default", "paper", "graph-only")

_PAPER_RATE = 5.0
_PAPER_ROWS = 3100
_MANY_STEPS = 10


@dataclass(frozen=True)
class Preset:
    dimensions: dict[str, Any] = field(default_factory=dict)
    """Where the network differs from the defaults of ``Dimensions``."""
    epochs: int = 14
    cuts: tuple[float, ...] = ()
    """If given, an epoch is each video as it is, cut at these shares. If not, both are random."""
    examples: int = 4096
    """In an epoch of random cuts."""
    batch: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.2
    warm_up: float = 0.08
    importance: float = 0.3
    """The weight of the importance network's loss."""
    refit: float = 0.3
    """Once the epoch is picked, training goes on with all the videos for this share of the epochs."""


def preset_for(
    name: str, timelines: Sequence[Timeline], rate: float | None, epochs: int | None, width: int | None
) -> Preset:
    """``rate`` is that of the features, if there are any."""
    if name == "default":
        preset = Preset(examples=min(512 * len(timelines), 4096 + 4 * len(timelines), 10240))
    else:
        # FUTR was published in two sizes: for activities of a few steps, and for those of about twenty.
        long = np.median([len(timeline.segments) for timeline in timelines]) > _MANY_STEPS
        rate = min(rate or _PAPER_RATE, _PAPER_RATE)
        dimensions = {
            "width": 512 if long else 128,
            "heads": 8,
            "encoder_layers": 2 if name == "paper" else 0,
            "decoder_layers": 2 if long else 1,
            "queries": 20 if long else 8,
            "rate": rate,
            "rows": min(math.ceil(rate * max(timeline.duration for timeline in timelines)), _PAPER_ROWS),
            "span": 0.5,
            "dense_width": 0,
            "dropout": 0.1,
        }
        published = 70 if long else 60
        preset = Preset(
            dimensions, published, (0.2, 0.3, 0.5), 0, 8 if long else 16, 1e-3, 5e-3, 10 / published, 0.02, 0
        )
    if width is not None:
        heads = preset.dimensions.get("heads", max(1, width // 16))
        if width % heads:
            raise OptionError(f"--width is {width}, but it must be a multiple of the {heads} heads")
        preset = replace(preset, dimensions=preset.dimensions | {"width": width, "heads": heads})
    return replace(preset, epochs=epochs or preset.epochs)
