"""The detector that the settings name, from a frame to its row of boxes."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from kgaa.errors import GraphError, ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.runtime import Target
from kgaa.pipeline.networks import Pretrained
from kgaa.pipeline.pretrained import default_or_stand_in
from kgaa.pipeline.settings import Settings
from kgaa.storage.blocks import Row
from kgaa.storage.downloads import hub_folder
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import read_or_compute
from kgaa.storage.weights import folder_digest, read_detector, read_processor
from kgaa.types import Array, Recipe

DEFAULT_DETECTOR = "IDEA-Research/grounding-dino-tiny"
HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
FLOOR = 0.05
"""Detections are stored down to this score, and the threshold is applied on reading."""

_BOXES_PER_FRAME = 100
_CLASSIFYING_THRESHOLD = 0.5
_PROMPTED_THRESHOLDS = {
    "grounding-dino": 0.3,
    "mm-grounding-dino": 0.3,
    "omdet-turbo": 0.3,
    "owlv2": 0.2,
    "owlvit": 0.1,
}
_SCORE_TOLERANCE = 0.05
"""In a trial, an object may fall on the other side of the threshold only if its score moves by less."""


class Detector:
    """Weights are fetched on first use."""

    def __init__(self, settings: Settings, graph: KnowledgeGraph) -> None:
        self._settings, self._graph = settings, graph
        self._resizings: dict[tuple[int, ...], dict[str, Any]] = {}

    @property
    def threshold(self) -> float:
        """The lowest score that counts by default."""
        return _PROMPTED_THRESHOLDS.get(self._family, _CLASSIFYING_THRESHOLD)

    @cached_property
    def model(self) -> Pretrained:
        def build() -> tuple[Any, list[str]]:
            from kgaa.models.detector import detector

            return detector(
                read_detector(self._source[1], bool(self._phrases)), self._processor, self._phrases
            )

        identity = self.recipe.weights, self.recipe.prompt
        return Pretrained(self.recipe.model, identity, build, self.agree, self._settings, delicate=True)

    def pixels(self, rgb: Array) -> Array:
        """The network's input. Pillow resizes where it can: OpenVINO takes seconds to set that up."""
        if rgb.shape not in self._resizings:
            file = self._settings.cache.keyed_file(
                "models", key_of("resizing", self.recipe.weights, rgb.shape)
            )
            self._resizings[rgb.shape] = read_or_compute(file, lambda: ({}, self._resizing(rgb.shape)))[1]
        if how := self._resizings[rgb.shape]:
            rgb = _resized(rgb, **how)
        preparation = self._preparation(resizes=not how)
        return preparation.network(rgb, Target("cpu", "fp32", converted=True)).run(rgb)[0]

    def row(self, outputs: Sequence[Array], height: int, width: int) -> Row:
        """A frame's best boxes, padded with zeros. Each label's best goes first, so none is crowded out."""
        labels, scores, corners = (column[outputs[1] > FLOOR] for column in outputs)
        # OWLv2 pads the picture to a square.
        scale = [max(height, width)] * 2 if self._family == "owlv2" else [width, height]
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
        parted = (best[0] >= self.threshold) != (best[1] >= self.threshold)
        return not np.any(parted & (abs(best[0] - best[1]) > _SCORE_TOLERANCE))

    @cached_property
    def recipe(self) -> Recipe:
        name, folder = self._source
        preprocessing = f"the model's own processor, {_BOXES_PER_FRAME} boxes a frame down to {FLOOR}"
        return Recipe(name, folder_digest(folder, self._settings.cache), preprocessing, prompt=self._phrases)

    @cached_property
    def _source(self) -> tuple[str, Path]:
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
        config = self._source[1] / "config.json"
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
    def _processor(self) -> Any:
        return read_processor(self._source[1], bool(self._phrases))

    def _resizing(self, shape: tuple[int, ...]) -> dict[str, Any]:
        """The size and filter with which Pillow gives the processor's picture, if there are such."""
        if self._family == "owlv2":  # it pads first, and fails if it may not resize
            return {}
        noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        whole, rest = (
            self._preparation(resizes).plain(Target("cpu", "fp32")).run for resizes in (True, False)
        )
        (expected,) = whole(noise)
        for resample in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
            how: dict[str, Any] = {"size": expected.shape[:1:-1], "resample": int(resample)}
            (ours,) = rest(_resized(noise, **how))
            if ours.shape == expected.shape and abs(ours - expected).mean() < np.ptp(expected) / 1000:
                return how
        return {}

    def _preparation(self, resizes: bool) -> Pretrained:
        def build() -> tuple[Any, list[str]]:
            from kgaa.models.detector import Preparation

            return Preparation(self._processor, resizes), []

        name = f"the input of {self.recipe.model}"
        return Pretrained(
            name, ("processor", self.recipe.weights, resizes), build, np.allclose, self._settings
        )


def _resized(rgb: Array, size: Sequence[int], resample: int) -> Array:
    return np.array(Image.fromarray(rgb).resize((size[0], size[1]), resample))
