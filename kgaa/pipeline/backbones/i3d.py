"""I3D-R50, with Meta's Kinetics weights or inflated from ResNet-50."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.backbones.weight_files import WeightFiles
from kgaa.pipeline.backbones.windows import Windows
from kgaa.pipeline.rows import microseconds
from kgaa.runtime.int8 import CONVOLUTIONS
from kgaa.settings import Settings
from kgaa.types import Array, Picture, Recipe

SHORT_SIDE, CROP = 256, 224
FRAMES, FRAME_RATE = 8, 3.75
WINDOW = FRAMES / FRAME_RATE


@dataclass(frozen=True)
class TrailingWindows(Windows):
    """The eight frames before each row's end. Before 0 s the first frame repeats."""

    rate: float = 1 / WINDOW

    def recipe(self, model: str, weights: str) -> Recipe:
        frames: dict[str, float | str] = {"frames": FRAMES, "frame_rate": FRAME_RATE}
        return Recipe(model, weights, frames | {"short_side": SHORT_SIDE, "crop": CROP}, self.rate, WINDOW)

    def times(self, keys: Array) -> Array:
        return (keys[:, None] - microseconds(np.arange(FRAMES, 0, -1) / FRAME_RATE)).clip(0)

    def prepare(self, picture: Picture) -> Array:
        rgb = picture(SHORT_SIDE)
        top, left = ((side - CROP) // 2 for side in rgb.shape[:2])
        return rgb[top : top + CROP, left : left + CROP]


class KineticsI3d(Backbone):
    int8 = CONVOLUTIONS
    same_scene = 0.28

    def __init__(self, name: str, settings: Settings) -> None:
        self._files = WeightFiles([name], settings)
        self.name, self.weights = name, self._files.digest

    def windows(self, rate: float | None, fps: float | None) -> Windows:
        return TrailingWindows(float(rate or 1 / WINDOW))

    def module(self) -> tuple[Any, list[str]]:
        from kgaa.pipeline.backbones.architectures.i3d import kinetics_i3d

        return self._files.loaded(self.name, kinetics_i3d)


class ImagenetI3d(KineticsI3d):
    def module(self) -> tuple[Any, list[str]]:
        from kgaa.pipeline.backbones.architectures.i3d import imagenet_i3d

        return self._files.loaded(self.name, imagenet_i3d)
