"""Inception-I3D, which made the benchmarks' public features: from RGB alone, or with optical flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from kgaa.pipeline.backbones import flow
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.backbones.weight_files import WeightFiles
from kgaa.pipeline.backbones.windows import Windows
from kgaa.pipeline.rows import SECOND, microseconds
from kgaa.runtime.int8 import CONVOLUTIONS, Quantisation
from kgaa.settings import Settings
from kgaa.storage.downloads import pretrained
from kgaa.types import TIME_TOLERANCE, Array, Picture, Recipe

RGB, TWO_STREAM = "i3d-inception", "i3d-inception-two-stream"
SHORT_SIDE, CROP = 256, 224
RADIUS = 10
"""A window has this many frames on each side of its centre."""


@dataclass(frozen=True)
class CentredWindows(Windows):
    """21 frames around the last one before each row's end, with the video read at ``fps``.

    Where the observation stops, its last frame repeats. A key is the time of the centre frame, plus a
    microsecond for each repeat, so a row that was cut short never stands in for the whole one.
    """

    fps: float = 15.0

    def recipe(self, model: str, weights: str) -> Recipe:
        frames: dict[str, float | str] = {
            "centred_frames": 2 * RADIUS + 1,
            "short_side": SHORT_SIDE,
            "crop": CROP,
        }
        return Recipe(model, weights, frames, self.rate, 1 / self.fps, self.fps, RADIUS / self.fps)

    @property
    def stride(self) -> int:
        """Each forecast needs its last rows computed twice, so they come only once a second."""
        return max(1, int(self.rate))

    def ends(self, until: float) -> Array:
        ends = super().ends(until)
        rounding = len(ends) > 1 and ends[-1] - ends[-2] <= TIME_TOLERANCE * SECOND
        return np.delete(ends, -2) if rounding else ends

    def keys(self, ends: Array, until: float) -> Array:
        centres = self._frame_before(ends / SECOND)
        repeats = (centres + RADIUS - self._frame_before(until)).clip(0)
        return microseconds(centres / self.fps) + repeats.astype(np.int64)

    def times(self, keys: Array) -> Array:
        return self._around(keys, RADIUS)

    def prepare(self, picture: Picture) -> Any:
        return _bilinear_crop(picture(None))

    def _frame_before(self, seconds: Any) -> Array:
        return np.maximum(np.ceil((seconds - TIME_TOLERANCE) * self.fps) - 1, 0)

    def _around(self, keys: Array, back: int) -> Array:
        centres = np.round(keys / SECOND * self.fps)[:, None]
        repeats = keys[:, None] - microseconds(centres / self.fps)
        return microseconds(
            (centres + np.arange(-back, RADIUS + 1)).clip(0, centres + RADIUS - repeats) / self.fps
        )


@dataclass
class _Frame:
    rgb: Array
    grey: Array
    flow: Array | None = None
    """From the frame before. It is kept here, so that all the windows with this frame share it."""


@dataclass(frozen=True)
class FlowWindows(CentredWindows):
    """The same, with the flow into each frame as two more channels. A repeated frame has none."""

    def recipe(self, model: str, weights: str) -> Recipe:
        plain = super().recipe(model, weights)
        return replace(plain, preprocessing=plain.preprocessing | {"flow": "TV-L1"})

    def times(self, keys: Array) -> Array:
        return self._around(keys, RADIUS + 1)

    def prepare(self, picture: Picture) -> _Frame:
        return _Frame(_bilinear_crop(rgb := picture(None)), flow.grey_of(rgb))

    def stack(self, frames: Sequence[_Frame]) -> Array:
        window = np.zeros((len(frames) - 1, CROP, CROP, 5), np.float32)
        for channels, before, frame in zip(window, frames, frames[1:], strict=False):
            channels[..., :3] = frame.rgb
            if frame is not before:
                if frame.flow is None:
                    parts = np.moveaxis(flow.scaled_flow(before.grey, frame.grey), 2, 0)
                    frame.flow = np.dstack([_bilinear_crop(part) for part in parts])
                channels[..., 3:] = frame.flow
        return window


def _bilinear_crop(pixels: Array) -> Array:
    """Scale and crop as OpenCV would for the public features: between the four nearest pixels, unsmoothed."""
    size = np.array(pixels.shape[1::-1])
    scaled = np.round(size * SHORT_SIDE / size.min())
    corner = (scaled - CROP) // 2
    box = (np.array([corner, corner + CROP]) * size / scaled).ravel().tolist()
    picture = Image.fromarray(pixels)
    return np.array(picture.transform((CROP, CROP), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR))


class Inception(Backbone):
    reads_every_frame = True
    int8: ClassVar[Quantisation | None] = CONVOLUTIONS
    streams: ClassVar[tuple[str, ...]] = (RGB,)
    """Each gives 1024 values."""
    frames: ClassVar[type[CentredWindows]] = CentredWindows

    def __init__(self, name: str, settings: Settings) -> None:
        self._files = WeightFiles(self.streams, settings)
        self.name, self.weights = name, self._files.digest

    @property
    def is_published(self) -> bool:
        """Whether these are the weights that made the public features."""
        return self._files.digests[0] == pretrained()[RGB]["sha256"]

    @classmethod
    def windows(cls, rate: float | None, fps: float | None) -> Windows:
        """By default a row for each frame."""
        assert fps is not None
        fps = round(float(fps), 9)
        return cls.frames(float(rate or fps), fps)

    def module(self) -> tuple[Any, list[str]]:
        from kgaa.pipeline.backbones.architectures.i3d import KINETICS_CLASSES
        from kgaa.pipeline.backbones.architectures.inception import InceptionI3D

        return self._files.loaded(self.name, partial(InceptionI3D, KINETICS_CLASSES))


class TwoStreamInception(Inception):
    int8 = None
    streams = RGB, TWO_STREAM
    frames = FlowWindows

    def __init__(self, name: str, settings: Settings) -> None:
        flow.opencv()  # fails before the download, not after it
        super().__init__(name, settings)
