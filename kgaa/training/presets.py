"""The training recipes: kgaa's own, the paper's, and the paper's graph-only baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kgaa.datasets.dataset import Timeline, usual_step
from kgaa.errors import OptionError
from kgaa.knowledge.names import is_background
from kgaa.models.dense import DenseSize
from kgaa.models.futr import FutrSize
from kgaa.models.graph_search import SearchSize
from kgaa.models.network import Architecture
from kgaa.models.observation import ObserverSettings

PRESETS = ("default", "paper", "graph-only")

_PAPER_RATE = 5.0
_PAPER_ROWS = 3100
_MANY_STEPS = 10
_TRACKED = 0.5


@dataclass(frozen=True)
class Preset:
    futr: dict[str, Any] = field(default_factory=dict)
    """Where the transformer differs from the defaults of ``FutrSize``."""
    core: str = "kg-futr"
    dense: DenseSize | None = field(default_factory=DenseSize)
    span: float = 1.0
    rate: float | None = None
    """If set, the encoder reads this many equal windows a second: of the features, if there are any."""
    epochs: int = 14
    cuts: tuple[float, ...] = ()
    """If given, an epoch is each video as it is, cut at these shares. If not, both are random."""
    examples: int = 4096
    """In an epoch of random cuts."""
    validation: int = 512
    """The most random cuts to validate on. With 32 held-out videos or more it is twice that."""
    batch: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.2
    warm_up: float = 0.08
    importance: float = 0.3
    """The weight of the importance network's loss."""
    refit: float = 0.3
    """Once the epoch is picked, training goes on with all the videos for this share of the epochs."""

    def observer(self, features: int | None, timelines: Sequence[Timeline]) -> ObserverSettings:
        """``features`` is their width, if there are any. The published recipe reads no tracker."""
        windows = self.futr.get("rows", FutrSize.rows)
        memory = max(ObserverSettings.memory, 4 * max(timeline.duration for timeline in timelines))
        settings = ObserverSettings(
            windows, rate=self.rate, reads_features=bool(self.rate and features), memory=memory
        )
        if self.rate or not features:
            return settings
        pauses = (s.end - s.start for t in timelines for s in t.segments if is_background(s.action))
        return replace(settings, tracked=_TRACKED, longest_pause=max([*pauses, usual_step(timelines) / 10]))

    def architecture(self, classes: int, nodes: int, features: int | None, knowledge: bool) -> Architecture:
        futr = FutrSize(features if self.rate and features else nodes, classes, **self.futr)
        core, search = (self.core, SearchSize(nodes)) if knowledge else ("futr", None)
        return Architecture(core, futr, search, self.dense, self.span)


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
        futr = {
            "width": 512 if long else 128,
            "heads": 8,
            "encoder_layers": 2,
            "decoder_layers": 2 if long else 1,
            "queries": 20 if long else 8,
            "rows": min(math.ceil(rate * max(timeline.duration for timeline in timelines)), _PAPER_ROWS),
            "dropout": 0.1,
        }
        published = 70 if long else 60
        preset = Preset(
            futr,
            core="kg-futr" if name == "paper" else "graph-only",
            dense=None,
            span=0.5,
            rate=rate,
            epochs=published,
            cuts=(0.2, 0.3, 0.5),
            batch=8 if long else 16,
            learning_rate=1e-3,
            weight_decay=5e-3,
            warm_up=10 / published,
            importance=0.02,
            refit=0,
        )
    if width is not None:
        heads = preset.futr.get("heads", max(1, width // 16))
        if width % heads:
            raise OptionError(f"--width is {width}, but it must be a multiple of the {heads} heads")
        preset = replace(preset, futr=preset.futr | {"width": width, "heads": heads})
    return replace(preset, epochs=epochs or preset.epochs)
