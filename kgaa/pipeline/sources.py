"""Features and objects for a model: from videos or feature files, and only by the recipes that it pins."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from kgaa.errors import ModelError
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.backbones import BACKBONES, canonical, kind_of
from kgaa.pipeline.backbones.inception import TWO_STREAM, Inception
from kgaa.pipeline.feature_files import (
    FOREIGN,
    FROM_VIDEO,
    identify,
    may_be_public,
    public_recipe,
    public_width,
)
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.objects import ObjectStage
from kgaa.pipeline.schedules import Schedule
from kgaa.settings import Settings
from kgaa.storage.checkpoint import Checkpoint
from kgaa.storage.downloads import HUB_NAME
from kgaa.storage.feature_files import exported_recipe, mapped_table
from kgaa.types import Detections, Features, Recipe

log = logging.getLogger("kgaa")

READ_RATE = 5.0
"""Where a backbone has a row for every frame, no model reads more of them in a second than FUTR does."""


class Sources:
    """The first recipe met for a stage is pinned too, so that a data set never mixes two."""

    def __init__(
        self,
        settings: Settings,
        graph: KnowledgeGraph,
        pinned: Mapping[str, Recipe],
        *,
        rate: float | None = None,
        fps: float = 15.0,
        **detecting: Any,
    ) -> None:
        """``rate`` and ``fps`` apply where no recipe is pinned. ``detecting`` is for ``ObjectStage``."""
        self.recipes = dict(pinned)
        self._declares = not pinned
        self._needed_by = "the model needs" if pinned else "the other videos have"
        backbone, detector = settings.backbone and canonical(settings.backbone), settings.detector
        if (files := pinned.get("features")) and may_be_public(files) and backbone == TWO_STREAM:
            self.recipes.setdefault(FROM_VIDEO, public_recipe(TWO_STREAM, files))
        if (features := self._video_recipe) and features.model != FOREIGN:
            rate, fps = features.rate, features.fps or fps
            if features.model in BACKBONES or re.fullmatch(HUB_NAME, features.model):
                backbone = backbone or features.model
        if (objects := pinned.get("objects")) and re.fullmatch(HUB_NAME, objects.model):
            detector = detector or objects.model
        self.settings = settings = replace(settings, backbone=backbone, detector=detector)
        if kind_of(backbone).reads_every_frame:
            self._features = FeatureStage(settings, min(rate or fps, READ_RATE), fps)
        else:
            self._features = FeatureStage(settings, rate)
        self.make_object_stage: Callable[[Settings], ObjectStage] = partial(
            ObjectStage, graph=graph, **detecting
        )
        self._objects = ObjectStage(settings, graph, **detecting)

    @classmethod
    def of(cls, checkpoint: Checkpoint, settings: Settings, graph: KnowledgeGraph, **detecting: Any) -> Self:
        if detection := checkpoint.detection:
            detecting |= {
                "schedule": Schedule(**detection["schedule"]),
                "thresholds": detection["thresholds"],
            }
        return cls(settings, graph, checkpoint.recipes, **detecting)

    @property
    def _video_recipe(self) -> Recipe | None:
        return self.recipes.get(FROM_VIDEO) or self.recipes.get("features")

    def features(self, path: Path, until: float | None = None) -> Features:
        """Of a video, up to ``until``."""
        return self.feature_stage(path)(self.settings.video(path), until)

    def detections(self, path: Path, until: float | None = None) -> Detections:
        return self.object_stage(path)(self.settings.video(path), until)

    def feature_stage(self, source: Path | str) -> FeatureStage:
        """The stage, once it is sure to give the pinned recipe. ``source`` is what a refusal names."""
        if (pinned := self._video_recipe) is None:
            self.recipes["features"] = self._features.recipe
            return self._features
        self._check_backbone(source, pinned)
        backbone, recipe = self._features.backbone, self._features.recipe
        if isinstance(backbone, Inception) and not pinned.weights:
            if not backbone.is_published:
                log.warning("These are not pytorch-i3d's weights, so the features are not the public ones.")
            pinned = self.recipes[FROM_VIDEO] = replace(pinned, weights=recipe.weights)
        if backbone.reads_every_frame:
            recipe = replace(recipe, rate=pinned.rate)  # a row is the same however many lie around it
        if replace(recipe, model=pinned.model) != pinned:  # a model may be named by its folder
            raise self._refusal(source, "features", pinned, str(recipe), "--backbone and --weights")
        return self._features

    def object_stage(self, source: Path | str) -> ObjectStage:
        pinned = self.recipes.get("objects")
        if pinned and self.settings.detector is None and not re.fullmatch(HUB_NAME, pinned.model):
            raise ModelError(f"{source}: {self._needed_by} objects from {pinned}; give it with --detector")
        # The prompt follows the graph, which may be edited, and a detector's folder may be renamed.
        if not (pinned and self._objects.has_weights(pinned.weights)):
            self._pin(source, "objects", replace(self._objects.recipe, prompt=()), "--detector")
        return self._objects

    def feature_file(self, path: Path, fps: float | None = None, frames: int | None = None) -> Features:
        """A whole file's rows, left on disk. A foreign file has one for each of the labels' ``frames``."""
        table, pinned, backbone = mapped_table(path), self.recipes.get("features"), self.settings.backbone
        recipe = exported_recipe(path, self.settings.cache.digest)
        if recipe is None:
            table, recipe = identify(path, table, pinned, fps, frames, self.settings.cache)
        self._pin(path, "features", recipe, "the features")
        if self._declares and recipe.model == FOREIGN and backbone and public_width(backbone):
            self.recipes[FROM_VIDEO] = public_recipe(backbone, recipe, path)
        if FROM_VIDEO in self.recipes:
            table = table[: public_width(self.recipes[FROM_VIDEO].model)]
        times = np.arange(1, table.shape[1] + 1) / (recipe.rate or 1)
        return Features(table.T, times, np.zeros((len(times), 0), np.float32), (), recipe)

    def _check_backbone(self, source: Path | str, pinned: Recipe) -> None:
        """Refuse what is known to be wrong without a download."""
        needs, named = f"{source}: {self._needed_by}", self.settings.backbone
        if pinned.model == FOREIGN:
            public = f", or --backbone {TWO_STREAM} if those were the public I3D files" * may_be_public(
                pinned
            )
            raise ModelError(
                f"{needs} {pinned}, which kgaa cannot make from video; give its .npy file{public}"
            )
        if named is None and pinned.model not in BACKBONES:
            raise ModelError(f"{needs} features from {pinned}; give its folder with --backbone")
        if named and named != pinned.model and {named, pinned.model} <= BACKBONES.keys():
            raise self._refusal(source, "features", pinned, named, "--backbone")

    def _pin(self, source: Path | str, stage: str, recipe: Recipe, remedy: str) -> None:
        if (pinned := self.recipes.setdefault(stage, recipe)) != recipe:
            raise self._refusal(source, stage, pinned, str(recipe), remedy)

    def _refusal(self, source: Path | str, stage: str, pinned: Recipe, found: str, remedy: str) -> ModelError:
        return ModelError(
            f"{source}: {self._needed_by} {stage} from {pinned}, not from {found}; change {remedy}"
        )
