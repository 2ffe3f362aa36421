"""Features and objects for a model: from videos or feature files, and only by the recipes that it pins."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kgaa.errors import DataError, ModelError, OptionError
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.backbones import INCEPTIONS, RGB, TWO_STREAM
from kgaa.pipeline.detection import HUB_NAME
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.foreign import FOREIGN, FROM_VIDEO, WIDTHS, identify, may_be_public, public_recipe
from kgaa.pipeline.objects import ObjectStage
from kgaa.pipeline.settings import CHOICES, Settings
from kgaa.storage.downloads import pretrained
from kgaa.storage.feature_files import exported_recipe, mapped_table
from kgaa.types import Array, Detections, Features, Recipe

log = logging.getLogger("kgaa")

READ_RATE = 5.0
"""No model reads more of Inception's rows in a second than FUTR does."""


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
        fps: float = 15.0,
        every_frame: bool = False,
        threshold: float | None = None,
    ) -> None:
        """``rate`` and ``fps`` apply where no recipe is pinned. Only Inception reads a video at ``fps``."""
        self.recipes = dict(pinned)
        self._declares = not pinned
        self._needed_by = "the model needs" if pinned else "the other videos have"
        if (files := pinned.get("features")) and may_be_public(files) and settings.backbone == TWO_STREAM:
            self.recipes.setdefault(FROM_VIDEO, public_recipe(TWO_STREAM, files))
        if (features := self._video_recipe) and features.model in CHOICES["backbone"]:
            settings, rate = replace(settings, backbone=settings.backbone or features.model), features.rate
            fps = 1 / (features.window or 1)
        if (objects := pinned.get("objects")) and re.fullmatch(HUB_NAME, objects.model):
            settings = replace(settings, detector=settings.detector or objects.model)
        self.settings = settings
        if settings.backbone in INCEPTIONS:
            self._features = FeatureStage(settings, min(rate or fps, READ_RATE), fps)
        else:
            self._features = FeatureStage(settings, rate)
        self.make_object_stage = partial(
            ObjectStage, graph=graph, every_frame=every_frame, threshold=threshold
        )
        self._objects = self.make_object_stage(settings)

    @property
    def _video_recipe(self) -> Recipe | None:
        return self.recipes.get(FROM_VIDEO) or self.recipes.get("features")

    def features(self, path: Path, until: float | None = None) -> Features:
        """Of a video, up to ``until``."""
        return self.feature_stage(path)(self.settings.cache.video(path), until)

    def detections(self, path: Path, until: float | None = None) -> Detections:
        return self.object_stage(path)(self.settings.cache.video(path), until)

    def feature_stage(self, source: Path | str) -> FeatureStage:
        """The stage, once it is sure to give the pinned recipe. ``source`` is what a refusal names."""
        pinned = self._video_recipe
        if pinned and pinned.model == FOREIGN:
            public = f", or --backbone {TWO_STREAM} if those were the public I3D files" * may_be_public(
                pinned
            )
            raise ModelError(
                f"{source}: {self._needed_by} {pinned}, which kgaa cannot make from video; "
                f"give its .npy file{public}"
            )
        if pinned and pinned.model != (self.settings.backbone or pinned.model):  # known without a download
            raise self._refusal(source, "features", pinned, str(self.settings.backbone), "--backbone")
        recipe = self._features.recipe
        if pinned and not pinned.weights:
            if self._features.backbone.digests[0] != pretrained()[RGB]["sha256"]:
                log.warning("These are not pytorch-i3d's weights, so the features are not the public ones.")
            pinned = self.recipes[FROM_VIDEO] = replace(pinned, weights=recipe.weights)
        if pinned and pinned.model in INCEPTIONS:
            recipe = replace(recipe, rate=pinned.rate)  # a row is the same however many lie around it
        self._pin(source, "features", recipe, "--backbone and --weights", pinned)
        return self._features

    def object_stage(self, source: Path | str) -> ObjectStage:
        pinned = self.recipes.get("objects")
        if pinned and self.settings.detector is None and not re.fullmatch(HUB_NAME, pinned.model):
            raise ModelError(f"{source}: {self._needed_by} objects from {pinned}; give it with --detector")
        # The prompt follows the graph, which may be edited, and a detector's folder may be renamed.
        recipe = replace(self._objects.recipe, prompt=())
        self._pin(
            source, "objects", pinned if pinned and pinned.weights == recipe.weights else recipe, "--detector"
        )
        return self._objects

    def feature_file(self, path: Path, fps: float | None = None, frames: int | None = None) -> Features:
        """A whole file's rows, left on disk. A foreign file has one for each of the labels' ``frames``."""
        table, pinned = mapped_table(path), self.recipes.get("features")
        recipe = exported_recipe(path, self.settings.cache.digest)
        if recipe is None:
            table, recipe = identify(path, table, pinned, fps, frames, self.settings.cache)
        self._pin(path, "features", recipe, "the features")
        if self._declares and recipe.model == FOREIGN and self.settings.backbone in INCEPTIONS:
            self.recipes[FROM_VIDEO] = public_recipe(self.settings.backbone, recipe, path)
        if FROM_VIDEO in self.recipes:
            table = table[: WIDTHS[self.recipes[FROM_VIDEO].model]]
        times = np.arange(1, table.shape[1] + 1) / (recipe.rate or 1)
        return Features(table.T, times, np.zeros((len(times), 0), np.float32), (), recipe)

    def _pin(
        self, source: Path | str, stage: str, recipe: Recipe, remedy: str, pinned: Recipe | None = None
    ) -> None:
        if (pinned := pinned or self.recipes.setdefault(stage, recipe)) != recipe:
            raise self._refusal(source, stage, pinned, str(recipe), remedy)

    def _refusal(self, source: Path | str, stage: str, pinned: Recipe, found: str, remedy: str) -> ModelError:
        return ModelError(
            f"{source}: {self._needed_by} {stage} from {pinned}, not from {found}; change {remedy}"
        )


def rows_until(features: Features, until: float, path: Path) -> Features:
    """The rows of a feature file that end by ``until``."""
    count = int(np.searchsorted(features.times, until + 1e-6))
    if not count:
        raise OptionError(f"{path}: its first row ends at {features.times[0]:g} s; observe more than that")
    finite(features.values[:count], path)
    return features.first(count)


def finite(values: Array, path: Path) -> Array:
    if not np.isfinite(values).all():
        raise DataError(f"{path}: the features hold NaN or infinity; make them again")
    return values
