"""Which frames each row of features comes from, and how they become a network's input.

Times are whole microseconds. A row has an end, which users see, and a key, which names its frames.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from kgaa.pipeline.rows import SECOND, microseconds
from kgaa.types import TIME_TOLERANCE, Array, Picture, Recipe

FRAMES_A_SECOND = 2.0

_LEAD = 2 * TIME_TOLERANCE
"""How long before its end a row of one frame is taken. The frame that begins at the end is too late."""


@dataclass(frozen=True)
class Windows(ABC):
    rate: float

    @abstractmethod
    def recipe(self, model: str, weights: str) -> Recipe:
        """That of the rows which this network makes of these windows."""

    @abstractmethod
    def times(self, keys: Array) -> Array:
        """(rows, frames) when each row's frames are on screen."""

    @abstractmethod
    def prepare(self, picture: Picture) -> Any:
        """What is kept of a frame."""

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

    def stack(self, frames: Sequence[Any]) -> Array:
        return np.stack(frames)

    def read(self, path: Path, keys: Array, decoder: str) -> Generator[Array, None, None]:
        """The network's input for each of the rising ``keys``."""
        from kgaa.video.sampling import sample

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
class WholeFrames(Windows):
    """An image model's: the last frame before each row's end, resized to ``size`` with nothing cropped."""

    size: tuple[int, int] = (224, 224)
    """Width and height."""
    resample: int = Image.Resampling.BICUBIC

    def recipe(self, model: str, weights: str) -> Recipe:
        preprocessing: dict[str, float | str] = {"whole_frame": "{}x{}".format(*self.size)}
        return Recipe(model, weights, preprocessing | {"filter": int(self.resample)}, self.rate, 2 * _LEAD)

    def times(self, keys: Array) -> Array:
        return (keys[:, None] - microseconds(_LEAD)).clip(0)

    def prepare(self, picture: Picture) -> Array:
        return np.array(Image.fromarray(picture(None)).resize(self.size, self.resample))
