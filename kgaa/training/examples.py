"""Training examples: a timeline cut at some moment, with what was observed and what came next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from kgaa.datasets.dataset import Timeline
from kgaa.errors import DataError
from kgaa.models.evidence import overlaps
from kgaa.models.network import Architecture
from kgaa.models.observation import Observation, Observer, ObserverSettings
from kgaa.training.augment.timelines import StepSequence, Variations
from kgaa.training.clips import clips_for
from kgaa.training.data import TrainingData
from kgaa.training.presets import Preset
from kgaa.types import Array

_USES_OF_AN_ORDER = 6
_EARLY = 0.7
"""The share of cuts in the first 40 % of the activity. The others fall anywhere."""
_STARTS_LATE, _SIMULATED_STARTS_LATE = 0.03, 0.15
"""How often the clip begins in the middle of the activity, as users' clips do."""
_ATTEMPTS = 1000


@dataclass(frozen=True, eq=False)
class Example:
    observation: Observation
    sequence: StepSequence
    observed: Array
    """(T, classes) each action's share of each row's window."""
    actions: Array
    """(queries,) the class of each future step, starting with the one under way, and then NONE."""
    shares: Array
    """(queries,) each of those steps' share of their time."""
    future: Array
    """(bins, classes) each action's share of each of the dense head's bins."""
    used: Array
    """(nodes,) the nodes that the future actions use."""

    @property
    def length(self) -> float:
        return float(self.sequence.bounds[-1])


class ExampleMaker:
    def __init__(
        self,
        timelines: Sequence[Timeline],
        data: TrainingData,
        architecture: Architecture,
        preset: Preset,
        settings: ObserverSettings,
    ) -> None:
        labels, graph, self._simulated = data.labels, data.graph, data.input.simulated
        # Reordering blurs which step usually comes first, and objects alone say nothing of that.
        self.variations = Variations(timelines, labels, graph, reorders=not self._simulated)
        self._timelines, self._architecture, self._preset = timelines, architecture, preset
        self._observer = Observer(graph, graph, labels, settings)
        self._clips = clips_for(data, timelines, self.variations, not preset.cuts, settings.reads_features)
        self._bin_ends = architecture.dense.bin_edges[1:] if architecture.dense else np.zeros(0)
        self._one_hot = np.eye(len(labels), dtype=np.float32)
        self._uses = np.zeros((len(labels), len(graph)), bool)
        for number, label in enumerate(labels):
            self._uses[number, list(graph.used_by(label))] = True

    def epoch(self, rng: np.random.Generator) -> list[Example]:
        if self._preset.cuts:
            return list(map(_without_evidence, self._fixed_cuts(rng)))
        count = self._preset.examples
        orders = [self.variations.order(rng) for _ in range(-(-count // _USES_OF_AN_ORDER))]

        def draw() -> StepSequence:
            return self.variations.timed(orders[rng.integers(len(orders))], rng)

        return [_without_evidence(self._random_cut(draw, rng)) for _ in range(count)]

    def validation(self, rng: np.random.Generator) -> list[Example]:
        """Cuts of the timelines as they are. Their evidence is corrupted as in training."""
        if self._preset.cuts:
            return list(self._fixed_cuts(rng))
        videos = len(self._timelines)
        count = min(128 * videos, self._preset.validation * (1 if videos < 32 else 2))
        return [
            self._random_cut(lambda: self.variations.original(int(rng.integers(videos))), rng)
            for _ in range(count)
        ]

    def _fixed_cuts(self, rng: np.random.Generator) -> Iterator[Example]:
        for sequence in map(self.variations.original, range(len(self._timelines))):
            for alpha in self._preset.cuts:
                yield self.cut(sequence, alpha * sequence.bounds[-1], rng) or self._refuse()

    def _random_cut(self, draw: Callable[[], StepSequence], rng: np.random.Generator) -> Example:
        for _ in range(_ATTEMPTS):
            sequence = draw()
            if rng.random() < (_SIMULATED_STARTS_LATE if self._simulated else _STARTS_LATE):
                sequence = _without_start(sequence, rng.uniform(0, 0.6) * sequence.bounds[-1])
            until = rng.uniform(0.02, 0.4 if rng.random() < _EARLY else 0.98) * sequence.bounds[-1]
            if self._simulated and rng.random() < 0.5:
                until = np.exp(rng.uniform(0, np.log(30)))  # the first half minute is what users bring
            example = self.cut(sequence, float(until), rng) if until <= 0.98 * sequence.bounds[-1] else None
            if example and (
                not self._simulated or example.observation.seeds.any()
            ):  # or there is no forecast
                return example
        self._refuse()

    def _refuse(self) -> NoReturn:
        why = (
            "nothing can be observed; check --graph"
            if self._simulated
            else "a video is one row long; raise --rate"
        )
        raise DataError(f"{self._timelines[0].file}: in these timelines {why}")

    def cut(self, sequence: StepSequence, until: float, rng: np.random.Generator) -> Example | None:
        """At ``until``, or with features at the end of a row near it. None if nothing would follow that."""
        if (shown := self._clips(sequence, until, rng)) is None:
            return None
        observation, until = self._observer.observe(*shown), shown.until
        size, starts, ends = self._architecture.futr, sequence.bounds[:-1], sequence.bounds[1:]
        seen = observation.origin + np.append(0, observation.times)
        edges = np.concatenate([seen, until + self._bin_ends * (ends[-1] - until)])
        truth = overlaps(edges, starts, ends) @ self._one_hot[sequence.classes]

        lengths = np.minimum(ends, until + self._architecture.span * ends[-1]) - np.maximum(starts, until)
        coming, lengths = sequence.classes[lengths > 0], lengths[lengths > 0][: size.queries]
        actions, shares = np.full(size.queries, size.classes), np.zeros(size.queries, np.float32)
        actions[: len(lengths)], shares[: len(lengths)] = coming[: len(lengths)], lengths / lengths.sum()
        rows = len(observation.times)
        return Example(
            observation, sequence, truth[:rows], actions, shares, truth[rows:], self._uses[coming].any(axis=0)
        )


def _without_evidence(example: Example) -> Example:
    """An epoch keeps only what the network reads."""
    seen = example.observation
    return replace(example, observation=Observation(seen.times, seen.values, seen.seeds, now=seen.now))


def _without_start(sequence: StepSequence, seconds: float) -> StepSequence:
    kept = sequence.bounds[1:] > seconds
    return StepSequence(
        sequence.steps[kept], sequence.classes[kept], np.append(0, sequence.bounds[1:][kept] - seconds)
    )
