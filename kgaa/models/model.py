"""A checkpoint at work: its recognisers, tracker, observer, network and decoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from kgaa.errors import ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.alerts import Rules
from kgaa.models.batch import Batch
from kgaa.models.beam import BeamSettings
from kgaa.models.cues import Cues
from kgaa.models.decoding import Decoder, DecoderSettings
from kgaa.models.evidence import Clip
from kgaa.models.graph_search import Context, GraphTensors
from kgaa.models.learnt import LearntRecogniser
from kgaa.models.network import Architecture
from kgaa.models.observation import Observation, Observer, ObserverSettings
from kgaa.models.outlook import Outlook, OutlookSettings, Planner
from kgaa.models.prediction import Future, Predicted
from kgaa.models.presence import Presence
from kgaa.models.procedure import Procedure
from kgaa.models.recognisers import (
    AliasRecogniser,
    LinearRecogniser,
    ObjectRecogniser,
    Recogniser,
    objects_of,
)
from kgaa.models.stretches import Stretches, StretchSettings
from kgaa.models.tracker import Track, Tracker, TrackerSettings
from kgaa.storage.checkpoint import Checkpoint, pinned
from kgaa.storage.files import key_of
from kgaa.types import Segment, Step


class Model:
    """``graph`` may be an edited one, in place of the checkpoint's own."""

    def __init__(
        self, checkpoint: Checkpoint, graph: KnowledgeGraph | None = None, name: str = "model"
    ) -> None:
        self.checkpoint, self.labels, self.name = checkpoint, checkpoint.labels, name
        self.graph = graph = graph or checkpoint.graph
        tensors, detection = checkpoint.tensors, checkpoint.detection
        try:
            # The network is small, so it stays on the CPU, where its results repeat exactly.
            with torch.random.fork_rng(devices=[]):
                self.network = Architecture.from_dict(checkpoint.dimensions).build()
            self.network.eval().requires_grad_(False)
            self.network.load_state_dict(
                {key: torch.tensor(each) for key, each in tensors["network"].items()}
            )
            self.decoder = Decoder(
                **tensors["decoder"], settings=pinned(DecoderSettings, checkpoint.decoding)
            )
            self.recogniser = _recogniser(checkpoint, graph)
            self.object_recogniser = pinned(ObjectRecogniser, detection["recogniser"]) if detection else None
            self.tracker = Tracker(
                self.labels,
                Procedure.from_tensors(tensors["procedure"]),
                pinned(TrackerSettings, checkpoint.tracker),
                pinned(BeamSettings, checkpoint.beam),
                Rules(**tensors["alerts"]) if "alerts" in tensors else None,
            )
            self._planner = Planner(self.tracker, self.decoder, pinned(OutlookSettings, checkpoint.outlook))
            observing = pinned(ObserverSettings, checkpoint.observer)
            stretching = pinned(StretchSettings, checkpoint.stretches)
        except (TypeError, KeyError, RuntimeError) as error:
            raise ModelError(
                f"{name}: the weights do not fit model.json ({cause(error)}); copy it again"
            ) from error
        self.observer = Observer(graph, checkpoint.graph, self.labels, observing)
        self.stretches = Stretches(graph, self.labels, self.knows_actions, stretching)
        self._tensors = GraphTensors.of(graph, checkpoint.graph, self.labels)

    @cached_property
    def digest(self) -> str:
        """A hash of the checkpoint and the graph in use."""
        return key_of(self.checkpoint.digest(), self.graph.to_list())

    @property
    def knows_actions(self) -> bool:
        """Whether it has learnt what its actions look like."""
        return self.recogniser is not None and self.recogniser.knows_actions

    def labelled(self, steps: Sequence[Segment]) -> tuple[Segment, ...]:
        """Under the names that the model's forecasts use, which may be the graph's aliases."""
        find = self.graph.find
        labels = {at: label for label in self.labels if (at := find(label)) is not None}
        return tuple(
            step if (at := find(step.action)) not in labels else replace(step, action=labels[at])
            for step in steps
        )

    def observe(
        self,
        clip: Clip,
        until: float,
        objects: Sequence[str] = (),
        steps: Sequence[Segment] = (),
        track: Track | None = None,
    ) -> Observation:
        """The clip at ``until``, with what is stated. A stream gives the ``track`` that it has kept up."""
        facts, guessed = self.labelled(steps), []
        if self.knows_actions:
            track = track or self.tracker.follow(clip.recognised(until), facts, until)
        else:
            recognised, detected = self.observer.recent(clip, until)
            if recognised and not objects:  # stated objects outweigh a guess from the detected ones
                guessed = _around(facts, self.stretches.steps(recognised, detected))
            track = self.tracker.follow(None, sorted([*facts, *guessed], key=lambda step: step.start), until)
        situation = self.tracker.situation(track, until)
        if situation.now and guessed and guessed[-1].end >= until:
            situation = replace(
                situation, now=replace(situation.now, probability=round(guessed[-1].confidence, 3))
            )
        observation = self.observer.observe(
            clip, until, objects, steps, situation.steps(until), situation.run
        )
        return replace(observation, situation=situation, track=track)

    def search(self, observation: Observation) -> Context | None:
        return self.network.search(Batch.of([observation]), self._tensors)

    def outlook(
        self, observation: Observation, end: float | None = None, context: Context | None = None
    ) -> Outlook:
        """The likeliest future. ``end`` is the activity's, if known. ``context`` saves the graph search."""
        return self._planner(observation, Predicted(self.network, self._tensors, observation, context), end)

    def future(self, observation: Observation, end: float | None = None) -> Future:
        """The future as the benchmarks score it, where a rare action counts as much as a common one."""
        predicted, now = Predicted(self.network, self._tensors, observation, None), observation.now
        left = predicted.left() if end is None else np.array([end - now])
        curves, middle = predicted.curves(left, self.decoder.settings.ticks), float(np.median(left))
        if (path := curves.queried) is None:
            elapsed = float(observation.times[-1])
            path = self.decoder.path(
                curves.central, elapsed / (elapsed + middle), length_known=end is not None
            )
        actions, chances = (
            [self.labels[action] for action in path.tolist()],
            curves.blended[range(len(path)), path],
        )
        return Future(actions, chances, curves.blended, now + curves.edges, now + middle, self.decoder)


def _recogniser(checkpoint: Checkpoint, graph: KnowledgeGraph) -> Recogniser | None:
    match checkpoint.recogniser:
        case None:
            return None
        case {"kind": "learnt", "presence": presence, "cues": cues}:
            return LearntRecogniser.from_tensors(
                checkpoint.labels,
                checkpoint.tensors["recogniser"],
                pinned(Presence, presence),
                pinned(Cues, cues),
            )
        case {"kind": "linear"}:
            objects = objects_of(checkpoint.graph)
            return LinearRecogniser(checkpoint.labels, objects, **checkpoint.tensors["recogniser"])
        case {"kind": "aliases", "weight": weight}:
            return AliasRecogniser(graph, weight)
    raise KeyError(f"no recogniser is {checkpoint.recogniser}")


def _around(facts: Sequence[Segment], guesses: list[Step]) -> list[Step]:
    """What is left of the ``guesses`` before and after each of the ``facts``."""
    for fact in facts:
        parts = (
            part
            for guess in guesses
            for part in (
                replace(guess, end=min(guess.end, fact.start)),
                replace(guess, start=max(guess.start, fact.end)),
            )
        )
        guesses = [part for part in parts if part.start < part.end]
    return guesses
