"""From a clip to a forecast: runs the stages that the model needs, then the model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from kgaa.errors import ModelError, OptionError, cause
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.knowledge.names import is_background
from kgaa.models.decoding import Precedents, best_order
from kgaa.models.kg_futr import Batch, Dimensions, KgFutr
from kgaa.pipeline.context import ContextStage
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.objects import ObjectStage
from kgaa.pipeline.observation import Observer
from kgaa.pipeline.rows import observed_until
from kgaa.pipeline.settings import Options, StrPath, check_range, settings_from
from kgaa.pipeline.statements import Steps, stated_objects, stated_steps
from kgaa.storage.checkpoint import load_checkpoint
from kgaa.storage.files import shipped
from kgaa.types import Detections, Forecast, Observation, Segment, Step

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
        try:
            # The network is small, so it stays on the CPU, where its results repeat exactly.
            with torch.random.fork_rng(devices=[]):
                self.network = KgFutr(Dimensions(**checkpoint.dimensions)).eval().requires_grad_(False)
            self.network.load_state_dict(
                {name: torch.tensor(array) for name, array in checkpoint.tensors.items()}
            )
        except (TypeError, RuntimeError) as error:
            raise ModelError(
                f"{folder}: the weights do not fit model.json ({cause(error)}); copy it again"
            ) from error
        self.observer = Observer(self.graph, checkpoint.graph, self.network.size.max_rows)
        self._features = FeatureStage(self._settings)
        self._objects = ObjectStage(self._settings, self.graph, every_frame, threshold)

    @cached_property
    def _context(self) -> ContextStage:
        return ContextStage(self.network, self.checkpoint, self.graph, self._settings.cache)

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
    ) -> Forecast:
        """The steps that follow the clip's first ``until`` seconds (default: all of it).

        ``beta`` (default 0.5) is the share of the whole activity to forecast, and ``alpha`` the share that
        has been observed, if that is known. ``horizon`` asks in seconds instead. ``objects`` are known to
        be there, and ``observed`` is a steps file or a list of ``(action, start, end)``.
        """
        reach = Reach(beta, alpha, horizon)
        names, steps = stated_objects(objects, self.graph), stated_steps(observed, Path(clip), self.graph)
        video = self._settings.cache.video(Path(clip))
        now = observed_until(video, until)
        steps = [step for step in steps if step.start < now]
        self._check_known(steps)
        models = {"forecast": self.name, "about": self.checkpoint.about}
        features = detections = None
        if self.checkpoint.input == "sightings":
            features, detections = self._features(video, until), self._objects(video, until)
            models |= {"features": features.recipe.model, "detector": detections.recipe.model}
        elif names:
            raise OptionError(
                f"{self.name} was trained on steps alone and cannot use --objects; leave it out"
            )

        observation = self.observer.observe(now, features, detections, names, steps)
        if observation.objects or any(not is_background(step.action) for step in steps):
            return replace(self.forecast(observation, reach), models=models)
        ahead = reach.seconds(now, now / alpha) if alpha else horizon or 0.0
        return Forecast(now, round(ahead, 3), models=models, reason=_why_not(detections))

    def _check_known(self, steps: list[Segment]) -> None:
        """A step that is in the graph but was in no training video means little to the model."""
        known = {self.graph.find(label) for label in self.checkpoint.labels}
        for action in dict.fromkeys(step.action for step in steps if not is_background(step.action)):
            if self.graph.index(action) not in known:
                raise OptionError(f"--observed: {self.name} was not trained on {action}; leave that step out")

    def forecast(self, observation: Observation, reach: Reach) -> Forecast:
        """The model's answer to an observation."""
        network, labels = self.network, self.checkpoint.labels
        context = self._context(observation) if network.size.knowledge else None
        prediction = network(Batch.of([observation]), context)
        log_probabilities = prediction.actions[0].log_softmax(1).numpy()
        order = best_order(log_probabilities, Precedents(**self.checkpoint.precedents))
        actions = torch.tensor([order + [len(labels)] * (network.size.queries - len(order))])
        shares, log_remaining = network.futr.timing(prediction.queries, actions)

        now = float(observation.times[-1])
        length = now / reach.alpha if reach.alpha else now + float(log_remaining.exp())
        horizon = max(round(reach.seconds(now, length), 3), 0.001)
        ends = now + (length - now) * shares[0, : len(order)].double().cumsum(0).numpy()
        last = round(now + horizon, 6)
        ends[-1] = np.inf if is_background(labels[order[-1]]) else length  # idleness goes on past the end
        bounds = [now, *(last if end > last - 0.001 else max(round(end, 3), now) for end in ends.tolist())]
        steps = tuple(
            Step(
                labels[action],
                bounds[i],
                bounds[i + 1],
                round(float(np.exp(log_probabilities[i, action])), 3),
            )
            for i, action in enumerate(order)
            if bounds[i] < bounds[i + 1]
        )
        paths = () if context is None else self._context.paths(context)
        return Forecast(now, horizon, steps, observation.objects, paths, length=length)


def _why_not(detections: Detections | None) -> str:
    if detections is None:
        return "this model reads the steps done so far, and none was given; list them with --observed"
    if len(detections.inspected) < 2:
        return "one frame is too few to confirm an object; observe more than a second, or use --objects"
    return "no object of the graph was confirmed in the clip; if there are some, name them with --objects"
