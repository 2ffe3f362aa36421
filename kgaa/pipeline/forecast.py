"""From an observation to the forecast that users get."""

from dataclasses import dataclass, replace
from itertools import pairwise

from kgaa.errors import OptionError, check_range
from kgaa.knowledge.names import is_background
from kgaa.models.evidence import Sight
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.models.prediction import Future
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

    def end(self, observation: Observation) -> float | None:
        """When the activity ends, if that was given."""
        return observation.now / self.alpha if self.alpha else None

    def ahead(self, observation: Observation, end: float) -> float:
        """Beta is a share of the whole run, and stops at its end."""
        share = (self.beta or DEFAULT_BETA) * (end - observation.origin)
        return self.seconds or min(share, end - observation.now)


def forecast(
    observation: Observation, model: Model, horizon: Horizon, cache: Cache | None = None
) -> Forecast:
    now, seen = observation.now, {"features": observation.recognised, "detector": observation.detected}
    models = {"forecast": model.name, "about": model.checkpoint.about}
    models |= {role: evidence.source for role, evidence in seen.items() if evidence is not None}
    situation, end = observation.situation, horizon.end(observation)
    if reason := why_not(observation, model):
        if _nothing_to_go_on(observation, model):
            situation = replace(situation, state="unknown", now=None, next=())
        ahead = horizon.ahead(observation, end) if end else horizon.seconds or 0.0
        return Forecast(now, round(ahead, 3), models=models, reason=reason, **vars(situation))

    context = context_of(observation, model, cache)
    future, coming, _, remaining = model.outlook(observation, end, context)
    ahead = max(round(horizon.ahead(observation, future.end), 3), 0.001)
    return Forecast(
        *(now, ahead, _shown(future, now, ahead), observation.objects),
        paths_of(context, model.graph) if context else (),
        models,
        length=future.end - observation.origin,
        remaining=remaining,
        **vars(replace(situation, next=coming)),
    )


def why_not(observation: Observation, model: Model) -> str | None:
    """Why there are no steps to forecast, if that is so."""
    state, track = observation.situation.state, observation.track
    if state == "finished":
        return "the task is finished"
    if state == "unknown":
        return "the picture is unlike the videos that this model was trained on"
    if track and track.sight == Sight.STILL:
        return "nobody has been seen at work yet" if not observation.situation.done else "nobody is at work"
    return _nothing_to_go_on(observation, model)


def _nothing_to_go_on(observation: Observation, model: Model) -> str | None:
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
    if is_background(steps[-1].action) and ends[-1] > future.end - 0.001:
        ends[-1] = last  # idleness goes on past the end
    bounds = [now, *(last if end > last - 0.001 else max(round(end, 3), now) for end in ends)]
    return tuple(
        Step(step.action, start, end, round(step.confidence, 3))
        for step, (start, end) in zip(steps, pairwise(bounds), strict=True)
        if start < end
    )
