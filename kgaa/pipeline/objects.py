"""The object stage: a detector on a fixed grid of frames, with its labels read through the graph."""

import json
import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kgaa.errors import GraphError, ModelError, VideoError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.runtime import choose_target
from kgaa.pipeline.prefetch import ahead
from kgaa.pipeline.pretrained import default_or_stand_in, load_network
from kgaa.pipeline.rows import SECOND, cached_rows, microseconds, observed_until
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Row
from kgaa.storage.downloads import hub_folder
from kgaa.storage.hdf5 import Stored, read_or_compute
from kgaa.storage.weights import folder_digest, read_detector, read_processor
from kgaa.types import TIME_TOLERANCE, Array, Detections, Recipe, Video

if TYPE_CHECKING:
    from kgaa.models.detector import Detector

DEFAULT_DETECTOR = "IDEA-Research/grounding-dino-tiny"
HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
FLOOR = 0.05
"""Detections are stored down to this score, and the threshold is applied on reading."""

_GRID_START, _GRID_STEP = (0, 1, 3, 6), 4
_BOXES_PER_FRAME = 100
_CLASSIFYING_THRESHOLD = 0.5
_PROMPTED_THRESHOLDS = {
    "grounding-dino": 0.3,
    "mm-grounding-dino": 0.3,
    "omdet-turbo": 0.3,
    "owlv2": 0.2,
    "owlvit": 0.1,
}


def grid(until: float) -> Array:
    """The seconds that are inspected before ``until``: 0, 1, 3, 6, and then every fourth."""
    return _before(np.append(_GRID_START[:-1], np.arange(_GRID_START[-1], until, _GRID_STEP)), until)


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
        self._every_frame, self._threshold = every_frame, threshold
        # Half precision moves DETR's scores by up to 0.2, enough to change which objects count.
        self._target = choose_target(settings.device, settings.precision, half_by_default=False)
        self.computed = 0
        """How many frames have been inspected, and not read from the cache."""

    def __call__(self, video: Video, until: float | None = None) -> Detections:
        end = observed_until(video, until)
        about = {
            "recipe": asdict(self.recipe),
            "precision": self._target.precision,
            "decoder": self._settings.decoder,
            "frames": "every frame" if self._every_frame else "grid",
        }
        seconds = self._frame_times(video, about) if self._every_frame else grid(video.duration)
        wanted = microseconds(_before(seconds, end))
        columns, labels, computed = cached_rows(
            "objects",
            about,
            video,
            microseconds(seconds),
            wanted,
            lambda times: self._rows(video.path, times),
            self._settings,
        )
        self.computed += computed
        return self._read(columns, labels, wanted / SECOND)

    @cached_property
    def recipe(self) -> Recipe:
        name, folder = self._model
        preprocessing = f"the model's own processor, {_BOXES_PER_FRAME} boxes a frame down to {FLOOR}"
        return Recipe(name, folder_digest(folder, self._settings.cache), preprocessing, prompt=self._phrases)

    @cached_property
    def _model(self) -> tuple[str, Path]:
        name, folder = default_or_stand_in("detector", self._settings.detector, DEFAULT_DETECTOR, self._fetch)
        return (folder.resolve().name if Path(name).expanduser() == folder else name), folder

    def _fetch(self, name: str) -> Path:
        if Path(name).expanduser().is_dir():
            return Path(name).expanduser()
        if not re.fullmatch(HUB_NAME, name):
            raise ModelError(f"{name}: this is neither a folder nor a Hugging Face name; check --detector")
        return hub_folder(name, self._settings.cache, needs="*processor_config.json")

    @cached_property
    def _family(self) -> str:
        config = self._model[1] / "config.json"
        try:
            return str(json.loads(config.read_bytes())["model_type"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"{config}: not a transformers model ({cause(error)}); check --detector"
            ) from error

    @cached_property
    def _phrases(self) -> tuple[str, ...]:
        objects = self._graph.of_kind("object")
        if not objects:
            raise GraphError("the graph has no objects to look for; list some under `objects`")
        return tuple(node.phrase for node in objects) if self._family in _PROMPTED_THRESHOLDS else ()

    @cached_property
    def _detector(self) -> "Detector":
        from kgaa.models.detector import Detector

        return Detector(self._family, read_processor(self._model[1], bool(self._phrases)), self._phrases)

    def _frame_times(self, video: Video, about: dict[str, Any]) -> Array:
        def scan() -> Stored:
            from kgaa.storage.video_index import index_of

            return {"microseconds": np.unique(microseconds(index_of(video.path).times))}, about

        arrays, _ = read_or_compute(
            self._settings.cache.blocks_folder("objects", about, video) / "frames.h5", scan
        )
        return arrays["microseconds"] / SECOND

    def _rows(self, path: Path, times: Array) -> Generator[tuple[Row, list[str]], None, None]:
        from kgaa.storage.video import sample

        detector, recipe, network = self._detector, self.recipe, None

        def build() -> tuple[Any, list[str]]:
            return detector.network(read_detector(self._model[1], bool(self._phrases)))

        with closing(ahead(sample(path, times / SECOND, self._settings.decoder), 2)) as pictures:
            for rgb in pictures:
                pixels = detector.pixels(rgb)
                network = network or load_network(
                    recipe.model,
                    (recipe.weights, recipe.prompt),
                    build,
                    pixels,
                    self._target,
                    self._settings.cache,
                )
                try:
                    outputs = network.run(pixels)
                except RuntimeError as error:  # Grounding DINO fails on pictures that are too narrow
                    raise VideoError(
                        f"{path}: {recipe.model} fails on it ({cause(error)}); try another --detector"
                    ) from error
                if any(np.isnan(output).any() for output in outputs):
                    raise ModelError(
                        f"{path}: {recipe.model} gave NaN; check its weights or use --precision fp32"
                    )
                found = detector.boxes(outputs, rgb.shape[0], rgb.shape[1], FLOOR)
                yield _row(*found, max(_BOXES_PER_FRAME, len(self._phrases))), network.labels

    def _read(self, columns: Row, labels: list[str], inspected: Array) -> Detections:
        """The stored boxes that pass the threshold and are objects of the graph."""
        nodes = [
            None if (at := self._graph.find(label)) is None else self._graph.nodes[at] for label in labels
        ]
        names = np.array([node.name if node and node.kind == "object" else "" for node in nodes])
        threshold = self._threshold or _PROMPTED_THRESHOLDS.get(self._family, _CLASSIFYING_THRESHOLD)
        known = np.isin(columns["labels"], np.flatnonzero(names != ""))
        kept = np.nonzero(known & (columns["scores"] >= threshold))
        found = names[columns["labels"][kept]], columns["scores"][kept], columns["boxes"][kept]
        return Detections(inspected[kept[0]], *found, inspected, self.recipe)


def _row(labels: Array, scores: Array, boxes: Array, size: int) -> Row:
    """A frame's best boxes, padded with zeros. Each label's best box goes first, so none is crowded out."""
    by_score = np.argsort(-scores, kind="stable")
    rank = scores.astype(np.float64)
    rank[by_score[np.unique(labels[by_score], return_index=True)[1]]] += 1
    kept = np.argsort(-rank, kind="stable")[:size]
    row = {
        "labels": np.zeros(size, np.int32),
        "scores": np.zeros(size, np.float32),
        "boxes": np.zeros((size, 4), np.float32),
    }
    for column, values in zip(row.values(), (labels, scores, boxes), strict=True):
        column[: len(kept)] = values[kept]
    return row
