"""The feature stage: I3D on windows of eight frames."""

from collections.abc import Generator
from contextlib import closing
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kgaa.errors import ModelError
from kgaa.models.runtime import Target
from kgaa.pipeline.networks import Pretrained
from kgaa.pipeline.prefetch import ahead
from kgaa.pipeline.pretrained import default_or_stand_in
from kgaa.pipeline.rows import SECOND, microseconds, observed_until, rows_of, trial_times
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Row
from kgaa.storage.downloads import download, hub_folder, pretrained
from kgaa.storage.weights import read_state
from kgaa.types import Array, Features, Recipe, Video

if TYPE_CHECKING:
    from kgaa.models.i3d import I3D

DEFAULT_BACKBONE = "i3d-r50"
FRAMES, FRAME_RATE = 8, 3.75
WINDOW = FRAMES / FRAME_RATE
SHORT_SIDE, CROP = 256, 224
MAX_RATE = 120
LEAST_COSINE = 0.995

_GPU_BATCH = 8


def window_ends(until: float, rate: float = 1 / WINDOW) -> Array:
    """In microseconds: each multiple of 1 / ``rate`` before ``until``, and then ``until`` itself."""
    grid, last = microseconds(np.arange(1, until * rate + 1) / rate), microseconds(until)
    return np.append(grid[grid < last], last)


def windows(path: Path, ends: Array, decoder: str) -> Generator[Array, None, None]:
    """The (8, 224, 224, 3) window before each of the rising ``ends``. Before 0 s the first frame repeats."""
    from kgaa.storage.video import sample

    times = ends[:, None] - microseconds(np.arange(FRAMES, 0, -1) / FRAME_RATE)
    distinct, slots = np.unique(times.clip(0), return_inverse=True)
    held: dict[int, Array] = {}
    with closing(sample(path, distinct / SECOND, decoder, SHORT_SIDE)) as pictures:
        numbered = enumerate(pictures)
        for wanted in slots.reshape(-1, FRAMES):
            held = {slot: picture for slot, picture in held.items() if slot >= wanted[0]}
            while wanted[-1] not in held:
                slot, picture = next(numbered)
                top, left = ((side - CROP) // 2 for side in picture.shape[:2])
                held[slot] = picture[top : top + CROP, left : left + CROP]
            yield np.stack([held[slot] for slot in wanted])


class FeatureStage:
    """Features of any number of videos, all by one recipe. Weights are fetched on first use."""

    def __init__(self, settings: Settings, rate: float | None = None) -> None:
        check_range("rate", rate, MAX_RATE)
        self._settings = settings
        self._rate = float(rate or 1 / WINDOW)
        self.computed = 0
        """How many rows have been computed, and not read from the cache."""

    def __call__(self, video: Video, until: float | None = None) -> Features:
        wanted = window_ends(observed_until(video, until), self._rate)
        trial = partial(self._trial, video.path, wanted)
        rows = rows_of("features", video, self.recipe, self._settings, self._model, trial)
        columns, classes, computed = rows.get(window_ends(video.duration, self._rate), wanted, self._rows)
        self.computed += computed
        return Features(
            columns["values"], wanted / SECOND, columns["class_scores"], tuple(classes), self.recipe
        )

    @cached_property
    def recipe(self) -> Recipe:
        name, path = self._weights
        preprocessing = f"{FRAMES} frames at {FRAME_RATE} fps, short side {SHORT_SIDE}, centre crop {CROP}"
        return Recipe(name, self._settings.cache.digest(path), preprocessing, self._rate, WINDOW)

    @property
    def pinned(self) -> dict[str, str]:
        """The settings that make another process use this model, and never its stand-in."""
        return {"backbone": self.recipe.model}

    @cached_property
    def _weights(self) -> tuple[str, Path]:
        named = self._settings.backbone or (DEFAULT_BACKBONE if self._settings.weights else None)
        return default_or_stand_in("backbone", named, DEFAULT_BACKBONE, self._fetch)

    def _fetch(self, name: str) -> Path:
        entry, given = pretrained()[name], self._settings.weights
        if given:
            path = given / entry["file"] if given.is_dir() else given
            if not path.is_file():
                raise ModelError(f"{path}: there is no such file; check --weights")
            return path
        if "hub" in entry:
            return hub_folder(entry["hub"], self._settings.cache) / entry["file"]
        return download(entry["url"], self._settings.cache, read_state, self._settings.progress)

    def module(self) -> "I3D":
        """The plain torch network."""
        from kgaa.models.i3d import imagenet_i3d, kinetics_i3d

        name, path = self._weights
        try:
            return (kinetics_i3d if name == DEFAULT_BACKBONE else imagenet_i3d)(read_state(path))
        except RuntimeError as error:
            raise ModelError(
                f"{path}: these are not weights of {name}; check --weights and --backbone"
            ) from error

    @cached_property
    def _model(self) -> Pretrained:
        def build() -> tuple["I3D", list[str]]:
            module = self.module()
            return module, module.classes

        name = self.recipe.model
        return Pretrained(name, (name, self.recipe.weights), build, self._settings.cache)

    def _trial(self, path: Path, ends: Array, targets: list[Target]) -> Target:
        window = max(windows(path, trial_times(ends), self._settings.decoder), key=np.std)
        return self._model.trial(targets, window[None], _agree)

    def _rows(self, path: Path, ends: Array, target: Target) -> Generator[tuple[Row, list[str]], None, None]:
        # Every batch has one size, so that a row is the same whichever rows are computed with it.
        size = 1 if target.device == "cpu" else _GPU_BATCH
        batch = np.zeros((size, FRAMES, CROP, CROP, 3), np.uint8)
        network = self._model.network(batch, target)
        with closing(ahead(windows(path, ends, self._settings.decoder), 4 * size)) as ready:
            while group := list(islice(ready, size)):
                batch[: len(group)] = group
                values, scores = network.run(batch)
                for i in range(len(group)):
                    yield {"values": values[i], "class_scores": scores[i]}, network.labels


def _agree(outputs: tuple[Array, ...], expected: tuple[Array, ...]) -> bool:
    ours, theirs = outputs[0][0], expected[0][0]
    return bool(ours @ theirs >= LEAST_COSINE * np.linalg.norm(ours) * np.linalg.norm(theirs))
