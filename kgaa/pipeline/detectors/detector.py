"""The detector that the settings name, from a frame to its row of boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kgaa.errors import GraphError
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.detectors.preprocessing import Preprocessor
from kgaa.pipeline.stand_ins import default_or_stand_in
from kgaa.runtime.mixed_precision import Halved
from kgaa.runtime.networks import Pretrained
from kgaa.settings import Settings
from kgaa.storage.blocks import Row
from kgaa.storage.downloads import model_folder
from kgaa.storage.weights import ModelFolder
from kgaa.types import Array, Recipe

DEFAULT_DETECTOR = "IDEA-Research/grounding-dino-tiny"
FLOOR = 0.05
"""Detections are stored down to this score, and the threshold is applied on reading."""
OWN_CLASSES = "own classes"
THRESHOLDS = {
    "grounding-dino": 0.3,
    "mm-grounding-dino": 0.3,
    "omdet-turbo": 0.3,
    "owlv2": 0.2,
    "owlvit": 0.1,
    OWN_CLASSES: 0.5,
}
"""The lowest score that counts by default, for each family that takes a prompt and for all the others."""

_BOXES_PER_FRAME = 100
_SCORE_TOLERANCE = 0.05
"""In a trial, an object may fall on the other side of the threshold only if its score moves by less."""


class Detector:
    """Weights are fetched on first use."""

    def __init__(self, settings: Settings, graph: KnowledgeGraph) -> None:
        self._settings, self._graph = settings, graph

    @cached_property
    def family(self) -> str:
        """Its key in ``THRESHOLDS``."""
        kind = str(self._source[1].config["model_type"])
        return kind if kind in THRESHOLDS else OWN_CLASSES

    @cached_property
    def model(self) -> Pretrained:
        def build() -> tuple[Any, list[str]]:
            from kgaa.pipeline.detectors.modules import detector

            auto = "AutoModelForZeroShotObjectDetection" if self._phrases else "AutoModelForObjectDetection"
            return detector(self._source[1].model(auto), self._processor, self._phrases)

        identity = self.recipe.weights, self.recipe.prompt
        return Pretrained(
            self.recipe.model, identity, build, self.agree, self._settings, halved=Halved.LAYERS
        )

    @cached_property
    def pixels(self) -> Preprocessor:
        """From a frame to the network's input."""
        return Preprocessor(lambda: self._processor, self.recipe, self.family == "owlv2", self._settings)

    def row(self, outputs: Sequence[Array], height: int, width: int) -> Row:
        """A frame's best boxes, padded with zeros. Each label's best goes first, so none is crowded out."""
        labels, scores, corners = (column[outputs[1] > FLOOR] for column in outputs)
        # OWLv2 pads the picture to a square.
        scale = [max(height, width)] * 2 if self.family == "owlv2" else [width, height]
        boxes = (corners * (scale * 2)).clip(0, [width, height] * 2)

        by_score = np.argsort(-scores, kind="stable")
        rank = scores.astype(np.float64)
        rank[by_score[np.unique(labels[by_score], return_index=True)[1]]] += 1
        size = max(_BOXES_PER_FRAME, len(self._phrases))
        kept = np.argsort(-rank, kind="stable")[:size]
        row = {
            "labels": np.zeros(size, np.int32),
            "scores": np.zeros(size, np.float32),
            "boxes": np.zeros((size, 4), np.float32),
        }
        for column, values in zip(row.values(), (labels, scores, boxes), strict=True):
            column[: len(kept)] = values[kept]
        return row

    def agree(self, outputs: Sequence[Array], expected: Sequence[Array]) -> bool:
        """Whether two runs on one frame find the same objects."""
        if not np.isfinite(outputs[1]).all():
            return False
        best = np.zeros((2, 1 + int(max(outputs[0].max(), expected[0].max()))))
        for own, (labels, scores, _) in zip(best, (outputs, expected), strict=True):
            np.maximum.at(own, labels.astype(int), scores)
        parted = (best[0] >= THRESHOLDS[self.family]) != (best[1] >= THRESHOLDS[self.family])
        return not np.any(parted & (abs(best[0] - best[1]) > _SCORE_TOLERANCE))

    @cached_property
    def recipe(self) -> Recipe:
        name, folder = self._source
        boxes: dict[str, float | str] = {"boxes": _BOXES_PER_FRAME, "lowest_score": FLOOR}
        return Recipe(name, folder.digest(tokenizer=bool(self._phrases)), boxes, prompt=self._phrases)

    def names(self) -> Iterator[tuple[Recipe, Pretrained]]:
        """Its recipe and network, and then the same as checkpoints and caches of format 1 may know them."""
        yield self.recipe, self.model
        for digest in self._source[1].earlier_digests(tokenizer=bool(self._phrases)):
            yield replace(self.recipe, weights=digest), replace(self.model, identity=(digest, self._phrases))

    @cached_property
    def _source(self) -> tuple[str, ModelFolder]:
        fetch = partial(model_folder, role="detector", store=self._settings.cache)
        name, folder = default_or_stand_in("detector", self._settings.detector, DEFAULT_DETECTOR, fetch)
        return (folder.path.resolve().name if folder.is_at(name) else name), folder

    @cached_property
    def _phrases(self) -> tuple[str, ...]:
        objects = self._graph.of_kind("object")
        if not objects:
            raise GraphError("the graph has no objects to look for; list some under `objects`")
        return () if self.family == OWN_CLASSES else tuple(node.phrase for node in objects)

    @cached_property
    def _processor(self) -> Any:
        return self._source[1].load("AutoProcessor" if self._phrases else "AutoImageProcessor")
