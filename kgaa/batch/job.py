"""One stage's work on one video of a batch, the same in this process and in a worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from kgaa.errors import KgaaError, ModelError, VideoError
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.objects import ObjectStage
from kgaa.settings import Settings
from kgaa.storage.cache import Cache
from kgaa.storage.feature_files import export_features
from kgaa.types import Features, Recipe, no_progress

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """What became of one video in a batch: a value, or the error that stopped it."""

    path: Path
    value: T | None = None
    error: VideoError | None = None
    computed: int = 0
    """How many rows or frames were not in the cache."""


@dataclass(frozen=True)
class Job:
    make_stage: Callable[[Settings], FeatureStage | ObjectStage]
    settings: Settings
    until: float | None
    recipe: Recipe | None = None
    """For a worker, the recipe that its stage must have."""
    token: Path | None = None
    """For a worker, a file that it sees only if it shares the cache."""

    @cached_property
    def stage(self) -> FeatureStage | ObjectStage:
        return self.make_stage(self.settings)

    def __call__(self, path: Path, export: Path | None) -> Outcome[Any]:
        """A video that is shorter than ``until`` is taken whole."""
        cache, before = self.settings.cache, self.stage.computed
        if self.token and not self.token.exists():
            raise KgaaError(
                f"{cache.root}: a worker does not see this cache; mount it at this path on every node"
            )
        if self.recipe and self.recipe != self.stage.recipe:
            raise ModelError(f"{path}: a worker has {self.stage.recipe}, not {self.recipe}; update its copy")
        try:
            video = self.settings.video(path)
            value = self.stage(video, self.until and min(self.until, video.duration))
        except VideoError as error:
            return Outcome(path, error=error)
        if isinstance(value, Features):
            cache.mark_seen(video)
            if export:
                export_features(value, export)
        return Outcome(path, value, computed=self.stage.computed - before)

    def for_workers(self, token: Path | None = None) -> "Job":
        """The same job for processes with another working folder. The model is chosen here, once."""
        settings = replace(
            self.settings,
            cache=Cache(self.settings.cache.root.absolute()),
            weights=self.settings.weights and self.settings.weights.absolute(),
            progress=no_progress,
            **self.stage.pinned,  # type: ignore[arg-type]
        )
        return Job(self.make_stage, settings, self.until, self.stage.recipe, token)
