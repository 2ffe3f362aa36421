"""The object stage: a detector on a schedule of frames, with its labels read through the graph."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from kgaa.errors import ModelError, VideoError, cause, check_range
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.detectors.detector import FLOOR, THRESHOLDS, Detector
from kgaa.pipeline.prefetch import ahead
from kgaa.pipeline.rows import SECOND, Rows, microseconds, observed_until, rows_of
from kgaa.pipeline.schedules import Schedule, shown_before
from kgaa.runtime.targets import Target
from kgaa.settings import Settings
from kgaa.storage.blocks import Row
from kgaa.storage.hdf5 import Stored, read_or_compute
from kgaa.types import Array, Detections, Recipe, Video

_BLOCKS = Schedule((0, 1, 3, 6), 4)
"""The seconds by which the cache's format counts its blocks. Rows at any others lie in part files."""


class ObjectStage:
    """Detections in any number of videos, all by one recipe. Weights are fetched on first use."""

    def __init__(
        self,
        settings: Settings,
        graph: KnowledgeGraph,
        every_frame: bool = False,
        threshold: float | None = None,
        schedule: Schedule | None = None,
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        """``schedule``, and ``thresholds`` by the detector's family, are those that a model pins."""
        check_range("threshold", threshold, 1, FLOOR)
        self._settings, self._graph = settings, graph
        self._detector = Detector(settings, graph)
        self._every_frame, self._threshold = every_frame, threshold
        self.schedule, self._thresholds = schedule or Schedule(), {**THRESHOLDS, **(thresholds or {})}
        self.computed = 0
        """How many frames have been inspected, and not read from the cache."""

    @property
    def recipe(self) -> Recipe:
        return self._detector.recipe

    def has_weights(self, digest: str) -> bool:
        return any(recipe.weights == digest for recipe, _ in self._detector.names())

    @property
    def pinned(self) -> dict[str, str]:
        """The settings that make another process use this model, and never its stand-in."""
        folder = Path(self._settings.detector or self.recipe.model).expanduser()
        return {"detector": str(folder.absolute()) if folder.is_dir() else self.recipe.model}

    def __call__(self, video: Video, until: float | None = None) -> Detections:
        end = observed_until(video, until)

        def choose() -> Target:
            with closing(self._pictures(video.path, self.schedule.before(end))) as pictures:
                return self._target_for(video.path, pictures)

        frames = "every frame" if self._every_frame else "grid"
        rows = rows_of("objects", video, self._detector.names(), choose, frames=frames)
        blocks = _frame_times(rows) if self._every_frame else _BLOCKS.before(video.duration)
        wanted = microseconds(shown_before(blocks, end) if self._every_frame else self.schedule.before(end))
        columns, labels, computed = rows.get(microseconds(blocks), wanted, self._rows)
        self.computed += computed
        return self._read(columns, labels, wanted / SECOND)

    def look(self, rgb: Array, seconds: float, source: str) -> Detections:
        """One frame of a stream, without the cache."""
        row, labels = self._row(source, rgb, self._target_for(source, [rgb]))
        return self._read({name: column[None] for name, column in row.items()}, labels, np.array([seconds]))

    def _target_for(self, path: Path | str, pictures: Iterable[Array]) -> Target:
        with self._blaming(path):
            return self._detector.model.target_for(pictures, self._detector.pixels)

    def _pictures(self, path: Path, seconds: Array) -> Generator[Array, None, None]:
        from kgaa.video.sampling import sample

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
        threshold = self._threshold or self._thresholds[self._detector.family]
        known = np.isin(columns["labels"], np.flatnonzero(names != ""))
        kept = np.nonzero(known & (columns["scores"] >= threshold))
        found = names[columns["labels"][kept]], columns["scores"][kept], columns["boxes"][kept]
        return Detections(inspected[kept[0]], *found, inspected, self.recipe)


def _frame_times(rows: Rows) -> Array:
    def scan() -> Stored:
        from kgaa.video.index import index_of

        return {"microseconds": np.unique(microseconds(index_of(rows.video.path).times))}, dict(rows.about)

    return read_or_compute(rows.folder / "frames.h5", scan)[0]["microseconds"] / SECOND
