"""Which frames each row of features comes from, and how they become a network's input.

Times are whole microseconds. A row has an end, which users see, and a key, which names its frames.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.pipeline.rows import SECOND, microseconds
from kgaa.types import TIME_TOLERANCE, Array, Picture

SHORT_SIDE, CROP = 256, 224
FRAMES, FRAME_RATE = 8, 3.75
WINDOW = FRAMES / FRAME_RATE
REACH = 10
"""Inception's window has this many frames on each side of its centre."""

_CROPPING = f"short side {SHORT_SIDE}, centre crop {CROP}"


@dataclass(frozen=True)
class Windows:
    """I3D-R50's: the eight frames before each row's end. Before 0 s the first frame repeats."""

    rate: float = 1 / WINDOW

    @property
    def span(self) -> float:
        """The seconds that a row stands for."""
        return WINDOW

    @property
    def description(self) -> str:
        return f"{FRAMES} frames at {FRAME_RATE} fps, {_CROPPING}"

    @property
    def stride(self) -> int:
        """A stream gets a forecast once in this many rows."""
        return 1

    def ends(self, until: float) -> Array:
        """Each multiple of 1 / ``rate`` before ``until``, and then ``until`` itself."""
        grid, last = microseconds(np.arange(1, until * self.rate + 1) / self.rate), microseconds(until)
        return np.append(grid[grid < last], last)

    def keys(self, ends: Array, until: float) -> Array:
        """Of the rows with these ends, in an observation that stops at ``until``."""
        return ends

    def times(self, keys: Array) -> Array:
        """(rows, frames) when each row's frames are on screen."""
        return (keys[:, None] - microseconds(np.arange(FRAMES, 0, -1) / FRAME_RATE)).clip(0)

    def prepare(self, picture: Picture) -> Any:
        """What is kept of a frame."""
        rgb = picture(SHORT_SIDE)
        top, left = ((side - CROP) // 2 for side in rgb.shape[:2])
        return rgb[top : top + CROP, left : left + CROP]

    def stack(self, frames: Sequence[Any]) -> Array:
        return np.stack(frames)

    def read(self, path: Path, keys: Array, decoder: str) -> Generator[Array, None, None]:
        """The network's input for each of the rising ``keys``."""
        from kgaa.storage.video.sampling import sample

        times = self.times(keys)
        distinct, slots = np.unique(times, return_inverse=True)
        held: dict[int, Any] = {}
        with closing(sample(path, distinct / SECOND, decoder)) as pictures:
            numbered = enumerate(pictures)
            for wanted in slots.reshape(times.shape):
                held = {slot: frame for slot, frame in held.items() if slot >= wanted[0]}
                while wanted[-1] not in held:
                    slot, picture = next(numbered)
                    held[slot] = self.prepare(picture)
                yield self.stack([held[slot] for slot in wanted])


@dataclass(frozen=True)
class CentredWindows(Windows):
    """Inception's: 21 frames around the last one before each row's end, with the video read at ``fps``.

    Where the observation stops, its last frame repeats. A key is the time of the centre frame, plus a
    microsecond for each repeat, so a row that was cut short never stands in for the whole one.
    """

    fps: float = 15.0

    @property
    def span(self) -> float:
        return 1 / self.fps

    @property
    def description(self) -> str:
        return f"{2 * REACH + 1} frames at {self.fps:.5g} fps around each row, {_CROPPING}"

    @property
    def stride(self) -> int:
        """Each forecast needs its last rows computed twice, so they come only every other second."""
        return max(1, round(2 * self.rate))

    def ends(self, until: float) -> Array:
        ends = super().ends(until)
        rounding = len(ends) > 1 and ends[-1] - ends[-2] <= TIME_TOLERANCE * SECOND
        return np.delete(ends, -2) if rounding else ends

    def keys(self, ends: Array, until: float) -> Array:
        centres = self._frame_before(ends / SECOND)
        repeats = (centres + REACH - self._frame_before(until)).clip(0)
        return microseconds(centres / self.fps) + repeats.astype(np.int64)

    def times(self, keys: Array) -> Array:
        return self._around(keys, REACH)

    def prepare(self, picture: Picture) -> Any:
        return _bilinear_crop(picture(None))

    def _frame_before(self, seconds: Any) -> Array:
        return np.maximum(np.ceil((seconds - TIME_TOLERANCE) * self.fps) - 1, 0)

    def _around(self, keys: Array, back: int) -> Array:
        centres = np.round(keys / SECOND * self.fps)[:, None]
        repeats = keys[:, None] - microseconds(centres / self.fps)
        return microseconds(
            (centres + np.arange(-back, REACH + 1)).clip(0, centres + REACH - repeats) / self.fps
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

    @property
    def description(self) -> str:
        return f"{super().description}, TV-L1 flow"

    def times(self, keys: Array) -> Array:
        return self._around(keys, REACH + 1)

    def prepare(self, picture: Picture) -> _Frame:
        from kgaa.models.flow import grey_of

        return _Frame(_bilinear_crop(rgb := picture(None)), grey_of(rgb))

    def stack(self, frames: Sequence[_Frame]) -> Array:
        from kgaa.models.flow import scaled_flow

        window = np.zeros((len(frames) - 1, CROP, CROP, 5), np.float32)
        for channels, before, frame in zip(window, frames, frames[1:], strict=False):
            channels[..., :3] = frame.rgb
            if frame is not before:
                if frame.flow is None:
                    parts = np.moveaxis(scaled_flow(before.grey, frame.grey), 2, 0)
                    frame.flow = np.dstack([_bilinear_crop(part) for part in parts])
                channels[..., 3:] = frame.flow
        return window


def _bilinear_crop(pixels: Array) -> Array:
    """Scale and crop as OpenCV would for the public features: between the four nearest pixels, unsmoothed."""
    from PIL import Image

    size = np.array(pixels.shape[1::-1])
    scaled = np.round(size * SHORT_SIDE / size.min())
    corner = (scaled - CROP) // 2
    box = (np.array([corner, corner + CROP]) * size / scaled).ravel().tolist()
    picture = Image.fromarray(pixels)
    return np.array(picture.transform((CROP, CROP), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR))
