"""The forecast stage: from all that is known at one instant to the steps that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from kgaa.errors import OptionError
from kgaa.knowledge.names import is_background
from kgaa.models.graph_search import Context
from kgaa.pipeline.context import ContextStage
from kgaa.pipeline.predictor import Future, Predictor
from kgaa.pipeline.settings import check_range
from kgaa.storage.cache import Cache
from kgaa.types import Detections, Features, Forecast, Observation, Segment, Step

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


class Evidence(NamedTuple):
    now: float
    features: Features | None = None
    """After the model's first pass."""
    detections: Detections | None = None
    objects: Sequence[str] = ()
    steps: Sequence[Segment] = ()


class Outlook(NamedTuple):
    """A forecast with its workings. Where there was nothing to go on, it has no future."""

    forecast: Forecast
    evidence: Evidence
    observation: Observation
    context: Context | None = None
    future: Future | None = None


class ForecastStage:
    def __init__(self, predictor: Predictor, name: str, cache: Cache | None) -> None:
        self.predictor, self._name = predictor, name
        self._context = ContextStage(predictor, cache) if predictor.network.size.knowledge else None

    def __call__(self, evidence: Evidence, reach: Reach) -> Outlook:
        checkpoint, now = self.predictor.checkpoint, evidence.now
        models = {"forecast": self._name, "about": checkpoint.about}
        for role, seen in {"features": evidence.features, "detector": evidence.detections}.items():
            if seen is not None:
                models[role] = seen.recipe.model

        observation = self.predictor.observer.observe(*evidence)
        stated = any(not is_background(step.action) for step in evidence.steps)
        if not (observation.objects or stated or checkpoint.input == "features"):
            ahead = reach.seconds(now, now / reach.alpha) if reach.alpha else reach.horizon or 0.0
            nothing = Forecast(now, round(ahead, 3), models=models, reason=_why_not(evidence.detections))
            return Outlook(nothing, evidence, observation)

        context = self._context(observation) if self._context else None
        future = self.predictor.future(observation, now / reach.alpha if reach.alpha else None, context)
        horizon = max(round(reach.seconds(now, future.length), 3), 0.001)
        forecast = Forecast(
            now,
            horizon,
            _shown(future, now, horizon),
            observation.objects,
            models=models,
            length=future.length,
        )
        if self._context and context is not None:
            forecast = replace(forecast, paths=self._context.paths(context))
        return Outlook(forecast, evidence, observation, context, future)


def _shown(future: Future, now: float, horizon: float) -> tuple[Step, ...]:
    """The steps within the horizon, to the millisecond."""
    last = round(now + horizon, 6)
    steps = future.steps(last)
    ends = [step.end for step in steps]
    if is_background(steps[-1].action) and ends[-1] > future.length - 0.001:
        ends[-1] = last  # idleness goes on past the end
    bounds = [now, *(last if end > last - 0.001 else max(round(end, 3), now) for end in ends)]
    return tuple(
        Step(step.action, start, end, round(step.confidence, 3))
        for step, (start, end) in zip(steps, pairwise(bounds), strict=True)
        if start < end
    )


def _why_not(detections: Detections | None) -> str:
    if detections is None:
        return "this model reads the steps done so far, and none was given; list them with --observed"
    if len(detections.inspected) < 2:
        return "the detector needs more than one frame to confirm an object; observe longer, or use --objects"
    return "no object of the graph was confirmed in the clip; if there are some, name them with --objects"
