"""From an observation to the forecast that users get."""

from dataclasses import dataclass
from itertools import pairwise

from kgaa.errors import OptionError, check_range
from kgaa.knowledge.names import is_background
from kgaa.models.model import Future, Model
from kgaa.models.observation import Observation
from kgaa.pipeline.context import context_of, paths_of
from kgaa.storage.cache import Cache
from kgaa.types import Forecast, Step

DEFAULT_BETA = 0.5


@dataclass(frozen=True)
class Horizon:
    """How far ahead a forecast goes."""

    beta: float | None = None
    alpha: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        check_range("beta", self.beta, 1)
        check_range("alpha", self.alpha, 0.999)
        check_range("horizon", self.seconds)
        if self.beta is not None and self.seconds is not None:
            raise OptionError("--beta and --horizon both say how far to look; give one of them")

    def ahead(self, observed: float, length: float) -> float:
        """Beta is a share of the whole activity, and stops at its end."""
        return self.seconds or min((self.beta or DEFAULT_BETA) * length, length - observed)


def forecast(
    observation: Observation, model: Model, horizon: Horizon, cache: Cache | None = None
) -> Forecast:
    now, seen = observation.now, {"features": observation.recognised, "detector": observation.detected}
    models = {"forecast": model.name, "about": model.checkpoint.about}
    models |= {role: evidence.source for role, evidence in seen.items() if evidence}
    length = now / horizon.alpha if horizon.alpha else None
    if reason := why_not(observation, model):
        ahead = horizon.ahead(now, length) if length else horizon.seconds or 0.0
        return Forecast(now, round(ahead, 3), models=models, reason=reason)

    context = context_of(observation, model, cache)
    future = model.future(observation, length, context)
    ahead = max(round(horizon.ahead(now, future.length), 3), 0.001)
    paths = paths_of(context, model.graph) if context else ()
    return Forecast(
        now, ahead, _shown(future, now, ahead), observation.objects, paths, models, length=future.length
    )


def why_not(observation: Observation, model: Model) -> str | None:
    """Why there is nothing to go on, if that is so."""
    stated = observation.stated.nodes if observation.stated else ()
    if model.knows_actions or observation.objects or not all(map(is_background, stated)):
        return None
    if observation.detected is None:
        return "this model reads the steps done so far, and none was given; list them with --observed"
    if len(observation.detected.instants) < 2:
        return "the detector needs more than one frame to confirm an object; observe longer, or use --objects"
    return "no object of the graph was confirmed in the clip; if there are some, name them with --objects"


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
