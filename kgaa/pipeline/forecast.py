"""From a clip to a forecast: runs the stages that the model needs, then the model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Unpack

from kgaa.errors import OptionError
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.knowledge.names import is_background
from kgaa.pipeline.context import ContextStage
from kgaa.pipeline.predictor import Predictor
from kgaa.pipeline.rows import observed_until
from kgaa.pipeline.settings import Options, StrPath, check_range, settings_from
from kgaa.pipeline.sources import Sources, is_feature_file, rows_until
from kgaa.pipeline.statements import Steps, stated_objects, stated_steps
from kgaa.storage.checkpoint import load_checkpoint
from kgaa.storage.files import shipped
from kgaa.types import Detections, Features, Forecast, Observation, Segment, Step, Video

DEFAULT_BETA = 0.5


@dataclass(frozen=True)
class Reach:
    """How far ahead a forecast goes."""

    beta: float | None = None
    alpha: float | None = None
    horizon: float | None = None

    def __post_init__(self) -> None:
        check_range("beta", self.beta, 1)
        check_range("alpha", self.alpha, 0.999)
        check_range("horizon", self.horizon)
        if self.beta is not None and self.horizon is not None:
            raise OptionError("--beta and --horizon both say how far to look; give one of them")

    def seconds(self, observed: float, length: float) -> float:
        """Beta is a share of the whole activity, and stops at its end."""
        return self.horizon or min((self.beta or DEFAULT_BETA) * length, length - observed)


def load(
    model: StrPath | None = None,
    *,
    graph: GraphSource = None,
    every_frame: bool = False,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> "Forecaster":
    """The starter model, or the one that ``kgaa train`` wrote to the folder ``model``."""
    return Forecaster(model, graph, every_frame, threshold, **options)


class Forecaster:
    """A trained model with its stages. Keep it to forecast many clips; it is made by ``kgaa.load``."""

    def __init__(
        self,
        model: StrPath | None,
        graph: GraphSource,
        every_frame: bool,
        threshold: float | None,
        **options: Unpack[Options],
    ) -> None:
        self._settings = settings_from(**options)
        folder = Path(model) if model else shipped("starter")
        self.name = folder.resolve().name
        self.checkpoint = checkpoint = load_checkpoint(folder)
        self.graph = checkpoint.graph if graph is None else load_graph(graph)
        self.predictor = Predictor(checkpoint, self.graph, str(folder))
        self._sources = Sources(
            self._settings, self.graph, checkpoint.recipes, every_frame=every_frame, threshold=threshold
        )
        self._reads_pictures = checkpoint.input in ("features", "sightings")
        self._reads_objects = checkpoint.input == "sightings" or "objects" in checkpoint.recipes

    @cached_property
    def _context(self) -> ContextStage:
        return ContextStage(self.predictor, self._settings.cache)

    def anticipate(
        self,
        clip: StrPath,
        *,
        beta: float | None = None,
        alpha: float | None = None,
        horizon: float | None = None,
        until: float | None = None,
        objects: str | Iterable[str] | None = None,
        observed: Steps = None,
        fps: float | None = None,
    ) -> Forecast:
        """The steps that follow the clip's first ``until`` seconds (default: all of it).

        ``beta`` (default 0.5) is the share of the whole activity to forecast, and ``alpha`` the share that
        has been observed, if that is known. ``horizon`` asks in seconds instead. ``objects`` are known to
        be there, and ``observed`` is a steps file or a list of ``(action, start, end)``. ``fps`` is the rate
        of a steps file that counts frames. For a model that was trained on feature files, ``clip`` may be
        such a file.
        """
        reach = Reach(beta, alpha, horizon)
        check_range("fps", fps, 1000)
        names, steps = (
            stated_objects(objects, self.graph),
            stated_steps(observed, Path(clip), self.graph, fps),
        )
        if names and not self._reads_objects:
            raise OptionError(
                f"{self.name} was trained without objects and cannot use --objects; leave it out"
            )
        now, features, detections = self._look(Path(clip), until)
        steps = [step for step in steps if step.start < now]
        self._check_known(steps)
        models = {"forecast": self.name, "about": self.checkpoint.about}
        for role, seen in {"features": features, "detector": detections}.items():
            if seen is not None:
                models[role] = seen.recipe.model

        features = features and self.predictor.first_pass(features)
        observation = self.predictor.observer.observe(now, features, detections, names, steps)
        stated = any(not is_background(step.action) for step in steps)
        if observation.objects or stated or self.checkpoint.input == "features":
            return replace(self.forecast(observation, reach), models=models)
        ahead = reach.seconds(now, now / alpha) if alpha else horizon or 0.0
        return Forecast(now, round(ahead, 3), models=models, reason=_why_not(detections))

    def _look(self, clip: Path, until: float | None) -> tuple[float, Features | None, Detections | None]:
        """Where the observation ends, and what the model needs of the clip up to there."""
        if is_feature_file(clip) and self.checkpoint.input == "features":
            if self._reads_objects:
                raise OptionError(f"{clip}: {self.name} also looks for objects; give the video itself")
            features = self._sources.feature_file(clip)
            now = observed_until(Video(clip, "", float(features.times[-1]), None, ()), until)
            return now, rows_until(features, now, clip), None
        return (
            observed_until(self._settings.cache.video(clip), until),
            self._sources.features(clip, until) if self._reads_pictures else None,
            self._sources.detections(clip, until) if self._reads_objects else None,
        )

    def _check_known(self, steps: list[Segment]) -> None:
        """A step that is in the graph but was in no training video means little to the model."""
        known = {self.graph.find(label) for label in self.checkpoint.labels}
        for action in dict.fromkeys(step.action for step in steps if not is_background(step.action)):
            if self.graph.index(action) not in known:
                raise OptionError(f"--observed: {self.name} was not trained on {action}; leave that step out")

    def forecast(self, observation: Observation, reach: Reach) -> Forecast:
        """The model's answer to an observation."""
        now = float(observation.times[-1])
        context = self._context(observation) if self.predictor.network.size.knowledge else None
        future = self.predictor.future(observation, now / reach.alpha if reach.alpha else None, context)
        horizon = max(round(reach.seconds(now, future.length), 3), 0.001)
        last = round(now + horizon, 6)
        steps = future.steps(last)
        ends = [step.end for step in steps]
        if is_background(steps[-1].action) and ends[-1] > future.length - 0.001:
            ends[-1] = last  # idleness goes on past the end
        bounds = [now, *(last if end > last - 0.001 else max(round(end, 3), now) for end in ends)]
        shown = tuple(
            Step(step.action, start, end, round(step.confidence, 3))
            for step, (start, end) in zip(steps, pairwise(bounds), strict=True)
            if start < end
        )
        paths = () if context is None else self._context.paths(context)
        return Forecast(now, horizon, shown, observation.objects, paths, length=future.length)


def _why_not(detections: Detections | None) -> str:
    if detections is None:
        return "this model reads the steps done so far, and none was given; list them with --observed"
    if len(detections.inspected) < 2:
        return "one frame is too few to confirm an object; observe more than a second, or use --objects"
    return "no object of the graph was confirmed in the clip; if there are some, name them with --objects"
