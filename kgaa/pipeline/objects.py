"""The object stage: a detector on a fixed grid of frames, with its labels read through the graph."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, count
from pathlib import Path

import numpy as np

from kgaa.errors import ModelError, VideoError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.runtime import Target
from kgaa.pipeline.detection import FLOOR, Detector
from kgaa.pipeline.prefetch import ahead
from kgaa.pipeline.rows import SECOND, Rows, microseconds, observed_until, rows_of, trial_times
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Row
from kgaa.storage.hdf5 import Stored, read_or_compute
from kgaa.types import TIME_TOLERANCE, Array, Detections, Recipe, Video

_GRID_START, _GRID_STEP = (0, 1, 2, 3, 4, 6), 4
_OUTSIDE_BLOCKS = (2, 4)
"""The cache's format counts blocks without these seconds, and keeps their rows in part files."""


def grid(until: float) -> Array:
    """The seconds that are inspected before ``until``: 0, 1, 2, 3, 4, 6, and then every fourth."""
    return _before(np.append(_GRID_START[:-1], np.arange(_GRID_START[-1], until, _GRID_STEP)), until)


def endless_grid() -> Iterator[int]:
    return chain(_GRID_START[:-1], count(_GRID_START[-1], _GRID_STEP))


def _before(seconds: Array, until: float) -> Array:
    """Those of the times whose frame is surely shown before ``until``. The first frame always is."""
    return seconds[: max(1, int(np.searchsorted(seconds, until - TIME_TOLERANCE)))]


class ObjectStage:
    """Detections in any number of videos, all by one recipe. Weights are fetched on first use."""

    def __init__(
        self,
        settings: Settings,
        graph: KnowledgeGraph,
        every_frame: bool = False,
        threshold: float | None = None,
    ) -> None:
        check_range("threshold", threshold, 1, FLOOR)
        self._settings, self._graph = settings, graph
        self._detector = Detector(settings, graph)
        self._every_frame, self._threshold = every_frame, threshold
        self.computed = 0
        """How many frames have been inspected, and not read from the cache."""

    @property
    def recipe(self) -> Recipe:
        return self._detector.recipe

    @property
    def pinned(self) -> dict[str, str]:
        """The settings that make another process use this model, and never its stand-in."""
        folder = Path(self._settings.detector or self.recipe.model).expanduser()
        return {"detector": str(folder.absolute()) if folder.is_dir() else self.recipe.model}

    def __call__(self, video: Video, until: float | None = None) -> Detections:
        end = observed_until(video, until)

        def example() -> Array:
            return self._detector.pixels(max(self._pictures(video.path, trial_times(grid(end))), key=np.std))

        frames = "every frame" if self._every_frame else "grid"
        with self._blaming(video.path):
            rows = rows_of("objects", video, self.recipe, self._detector.model, example, frames=frames)
        seconds = _frame_times(rows) if self._every_frame else grid(video.duration)
        schedule = seconds if self._every_frame else np.setdiff1d(seconds, _OUTSIDE_BLOCKS)
        wanted = microseconds(_before(seconds, end))
        columns, labels, computed = rows.get(microseconds(schedule), wanted, self._rows)
        self.computed += computed
        return self._read(columns, labels, wanted / SECOND)

    @property
    def awaits_trial(self) -> bool:
        return self._detector.model.verdict is None

    def look(self, rgb: Array, seconds: float, source: str) -> Detections:
        """One frame of a stream, without the cache."""
        model = self._detector.model
        with self._blaming(source):
            target = model.verdict or model.trial(self._detector.pixels(rgb))
        row, labels = self._row(source, rgb, target)
        return self._read({name: column[None] for name, column in row.items()}, labels, np.array([seconds]))

    def _pictures(self, path: Path, seconds: Array) -> Generator[Array, None, None]:
        from kgaa.storage.video.sampling import sample

        with closing(sample(path, seconds, self._settings.decoder)) as pictures:
            yield from (picture(None) for picture in pictures)

    @contextmanager
    def _blaming(self, path: Path | str) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # Grounding DINO fails on pictures that are too narrow
            raise VideoError(
                f"{path}: {self.recipe.model} fails on it ({cause(error)}); try another --detector"
            ) from error

    def _rows(self, path: Path, times: Array, target: Target) -> Generator[tuple[Row, list[str]], None, None]:
        with closing(ahead(self._pictures(path, times / SECOND), 2)) as pictures:
            yield from (self._row(path, rgb, target) for rgb in pictures)

    def _row(self, path: Path | str, rgb: Array, target: Target) -> tuple[Row, list[str]]:
        pixels = self._detector.pixels(rgb)
        network = self._detector.model.network(pixels, target)
        with self._blaming(path):
            outputs = network.run(pixels)
        if any(np.isnan(output).any() for output in outputs):
            raise ModelError(
                f"{path}: {self.recipe.model} gave NaN; check its weights or use --precision fp32"
            )
        return self._detector.row(outputs, *rgb.shape[:2]), network.labels

    def _read(self, columns: Row, labels: list[str], inspected: Array) -> Detections:
        """The stored boxes that pass the threshold and are objects of the graph."""
        nodes = [
            None if (at := self._graph.find(label)) is None else self._graph.nodes[at] for label in labels
        ]
        names = np.array([node.name if node and node.kind == "object" else "" for node in nodes])
        threshold = self._threshold or self._detector.threshold
        known = np.isin(columns["labels"], np.flatnonzero(names != ""))
        kept = np.nonzero(known & (columns["scores"] >= threshold))
        found = names[columns["labels"][kept]], columns["scores"][kept], columns["boxes"][kept]
        return Detections(inspected[kept[0]], *found, inspected, self.recipe)


def _frame_times(rows: Rows) -> Array:
    def scan() -> Stored:
        from kgaa.storage.video.index import index_of

        return {"microseconds": np.unique(microseconds(index_of(rows.video.path).times))}, dict(rows.about)

    return read_or_compute(rows.folder / "frames.h5", scan)[0]["microseconds"] / SECOND
