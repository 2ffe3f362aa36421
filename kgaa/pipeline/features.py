"""The feature stage: a backbone on a video's windows."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from kgaa.errors import OptionError
from kgaa.models.runtime import Target
from kgaa.pipeline.backbones import INCEPTIONS, Backbone, recipe_of, windows_of
from kgaa.pipeline.prefetch import ahead
from kgaa.pipeline.rows import SECOND, observed_until, rows_of, trial_times
from kgaa.pipeline.settings import MAX_FPS, Settings, check_range
from kgaa.pipeline.windows import Windows
from kgaa.storage.blocks import Row
from kgaa.types import Array, Features, Recipe, Video

MAX_RATE = 120

_GPU_BATCH = 8


class FeatureStage:
    """Features of any number of videos. Inception reads each at ``fps``, or else at its own frame rate."""

    def __init__(self, settings: Settings, rate: float | None = None, fps: float | None = None) -> None:
        check_range("rate", rate, MAX_RATE)
        check_range("fps", fps, MAX_FPS)
        if fps and settings.backbone not in INCEPTIONS:
            raise OptionError("--fps applies only to the Inception backbones; for rows a second, use --rate")
        self._settings, self._rate, self._fps = settings, rate, fps
        self.backbone = Backbone(settings)
        self.computed = 0
        """How many rows have been computed, and not read from the cache."""

    def __call__(self, video: Video, until: float | None = None) -> Features:
        end, windows, decoder = observed_until(video, until), self.windows(video.path), self._settings.decoder
        ends, recipe = windows.ends(end), recipe_of(self.backbone.name, self.backbone.weights, windows)
        keys, places = np.unique(windows.keys(ends, end), return_inverse=True)

        def example() -> Array:
            return max(windows.read(video.path, trial_times(keys), decoder), key=np.std)[None]

        def compute(path: Path, keys: Array, target: Target) -> Generator[tuple[Row, list[str]], None, None]:
            with closing(ahead(windows.read(path, keys, decoder), 4 * _batch(target))) as ready:
                yield from self.encode(ready, target)

        rows = rows_of("features", video, recipe, self.backbone.model, example)
        schedule = np.unique(windows.keys(windows.ends(video.duration), video.duration))
        columns, classes, computed = rows.get(schedule, keys, compute)
        self.computed += computed
        if len(keys) < len(ends):
            columns = {name: column[places] for name, column in columns.items()}
        return Features(columns["values"], ends / SECOND, columns["class_scores"], tuple(classes), recipe)

    def windows(self, path: Path | None = None) -> Windows:
        """Those of this video. With none, its own frame rate counts as 1."""
        fps = self._fps or 1.0
        if path and not self._fps and self._settings.backbone in INCEPTIONS:
            from kgaa.storage.video.index import index_of

            fps = min(float(index_of(path).frame_rate), MAX_FPS)
        return windows_of(self._settings.backbone, self._rate, fps)

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.backbone.name, self.backbone.weights, self.windows())

    @property
    def pinned(self) -> dict[str, str]:
        """The settings that make another process use this model, and never its stand-in."""
        return {"backbone": self.backbone.name}

    def encode(self, windows: Iterator[Array], target: Target) -> Iterator[tuple[Row, list[str]]]:
        """Every batch has one size, so that a row is the same whichever rows are computed with it."""
        while group := list(islice(windows, _batch(target))):
            batch = np.stack(group + group[:1] * (_batch(target) - len(group)))
            network = self.backbone.model.network(batch, target)
            values, scores = network.run(batch)
            for i in range(len(group)):
                yield {"values": values[i], "class_scores": scores[i]}, network.labels


def _batch(target: Target) -> int:
    return 1 if target.device == "cpu" else _GPU_BATCH
