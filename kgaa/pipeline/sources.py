"""Features and objects for a model: from videos or feature files, and only by the recipes that it pins."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from kgaa.errors import DataError, ModelError, OptionError
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.detection import HUB_NAME
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.objects import ObjectStage
from kgaa.pipeline.settings import CHOICES, Settings
from kgaa.storage.feature_files import exported_recipe, mapped_table
from kgaa.types import Array, Detections, Features, Recipe

FOREIGN = "feature files"
"""The ``model`` in the recipe of features that another tool made."""


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


class Sources:
    """The first recipe met for a stage is pinned too, so that a data set never mixes two."""

    def __init__(
        self,
        settings: Settings,
        graph: KnowledgeGraph,
        pinned: Mapping[str, Recipe],
        *,
        rate: float | None = None,
        every_frame: bool = False,
        threshold: float | None = None,
    ) -> None:
        self.recipes = dict(pinned)
        self._needed_by = "the model needs" if pinned else "the other videos have"
        if (features := pinned.get("features")) and features.model in CHOICES["backbone"]:
            settings, rate = replace(settings, backbone=settings.backbone or features.model), features.rate
        if (objects := pinned.get("objects")) and re.fullmatch(HUB_NAME, objects.model):
            settings = replace(settings, detector=settings.detector or objects.model)
        self._settings = settings
        self._features = FeatureStage(settings, rate)
        self._objects = ObjectStage(settings, graph, every_frame, threshold)

    def features(self, path: Path, until: float | None = None) -> Features:
        """Of a video, up to ``until``."""
        pinned = self.recipes.get("features")
        if pinned and pinned.model == FOREIGN:
            raise ModelError(
                f"{path}: {self._needed_by} {pinned}, which kgaa cannot make from video; give its .npy file"
            )
        if pinned and pinned.model != (self._settings.backbone or pinned.model):  # known without a download
            raise self._refusal(path, "features", str(self._settings.backbone), "--backbone")
        self._pin(path, "features", self._features.recipe, "--backbone and --weights")
        return self._features(self._settings.cache.video(path), until)

    def detections(self, path: Path, until: float | None = None) -> Detections:
        pinned = self.recipes.get("objects")
        if pinned and self._settings.detector is None and not re.fullmatch(HUB_NAME, pinned.model):
            raise ModelError(f"{path}: {self._needed_by} objects from {pinned}; give it with --detector")
        # The prompt follows the graph, which may be edited, and a detector's folder may be renamed.
        recipe = replace(self._objects.recipe, prompt=())
        self._pin(
            path, "objects", pinned if pinned and pinned.weights == recipe.weights else recipe, "--detector"
        )
        return self._objects(self._settings.cache.video(path), until)

    def feature_file(self, path: Path, fps: float | None = None, frames: int | None = None) -> Features:
        """A whole file's rows, left on disk. A foreign file has one for each of the labels' ``frames``."""
        table, pinned = mapped_table(path), self.recipes.get("features")
        recipe = exported_recipe(path, self._settings.cache.digest)
        if recipe is None:
            # Such files say nothing of their making. They are known by their width, rate and one sample.
            known = pinned if pinned and pinned.model == FOREIGN else None
            if known:
                upright = _width_of(known) != len(table) and _width_of(known) == table.shape[1]
            else:
                upright = frames is not None and abs(len(table) - frames) < abs(table.shape[1] - frames)
            table = table.T if upright else table
            sample = known.preprocessing.partition(", as in ")[2] if known else path.name
            there = path.with_name(sample)
            digest = known.weights if known and not there.is_file() else self._settings.cache.digest(there)
            about = f"{len(table)} values a row, as in {sample}"
            recipe = Recipe(FOREIGN, digest, about, fps or (pinned.rate if pinned else None))
        self._pin(path, "features", recipe, "the features")
        times = np.arange(1, table.shape[1] + 1) / (recipe.rate or 1)
        return Features(table.T, times, np.zeros((len(times), 0), np.float32), (), recipe)

    def _pin(self, path: Path, stage: str, recipe: Recipe, remedy: str) -> None:
        if self.recipes.setdefault(stage, recipe) != recipe:
            raise self._refusal(path, stage, str(recipe), remedy)

    def _refusal(self, path: Path, stage: str, found: str, remedy: str) -> ModelError:
        return ModelError(
            f"{path}: {self._needed_by} {stage} from {self.recipes[stage]}, not from {found}; change {remedy}"
        )


def rows_until(features: Features, until: float, path: Path) -> Features:
    """The rows of a feature file that end by ``until``."""
    count = int(np.searchsorted(features.times, until + 1e-6))
    if not count:
        raise OptionError(f"{path}: its first row ends at {features.times[0]:g} s; observe more than that")
    return replace(
        features,
        values=finite(features.values[:count], path),
        times=features.times[:count],
        class_scores=features.class_scores[:count],
    )


def finite(values: Array, path: Path) -> Array:
    if not np.isfinite(values).all():
        raise DataError(f"{path}: the features hold NaN or infinity; make them again")
    return values


def _width_of(foreign: Recipe) -> int:
    return int(foreign.preprocessing.split()[0])
