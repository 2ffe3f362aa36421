"""Training examples: a timeline cut at some moment, with what was observed and what came next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kgaa.errors import DataError
from kgaa.models.dense import BIN_EDGES
from kgaa.models.kg_futr import Dimensions
from kgaa.pipeline.observation import Observer, overlaps
from kgaa.training.data.dataset import Timeline
from kgaa.training.material import Material
from kgaa.training.presets import Preset
from kgaa.training.variation import Course, Variations
from kgaa.training.witnesses import witness_for
from kgaa.types import Array, Observation

_USES_OF_AN_ORDER = 6
_EARLY = 0.7
"""The share of cuts in the first 40 % of the activity. The others fall anywhere."""
_STARTS_LATE = {"sightings": 0.15}
"""How often the clip begins in the middle of the activity, as users' clips do."""
_STARTS_LATE_OTHERWISE = 0.03
_ATTEMPTS = 1000


@dataclass(frozen=True, eq=False)
class Example:
    observation: Observation
    course: Course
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
        return float(self.course.bounds[-1])


class ExampleMaker:
    def __init__(
        self, timelines: Sequence[Timeline], material: Material, size: Dimensions, preset: Preset
    ) -> None:
        labels, graph = material.labels, material.graph
        # Reordering blurs which step usually comes first, and objects alone say nothing of that.
        self.variations = Variations(timelines, labels, graph, reorders=material.input != "sightings")
        self._timelines, self._input, self._size, self._preset = timelines, material.input, size, preset
        self._observer = Observer(graph, graph, labels, size, material.input == "features")
        self._witness = witness_for(material, timelines, self.variations, varied=not preset.cuts)
        self._one_hot = np.eye(len(labels), dtype=np.float32)
        self._uses = np.zeros((len(labels), len(graph)), bool)
        for number, label in enumerate(labels):
            self._uses[number, list(graph.used_by(label))] = True

    def epoch(self, rng: np.random.Generator) -> list[Example]:
        if self._preset.cuts:
            return self._fixed_cuts(rng)
        count = self._preset.examples
        orders = [self.variations.order(rng) for _ in range(-(-count // _USES_OF_AN_ORDER))]
        return [
            self._random_cut(lambda: self.variations.timed(orders[rng.integers(len(orders))], rng), rng)
            for _ in range(count)
        ]

    def validation(self, rng: np.random.Generator) -> list[Example]:
        """Cuts of the timelines as they are. Their evidence is corrupted as in training."""
        if self._preset.cuts:
            return self._fixed_cuts(rng)
        videos = len(self._timelines)
        count = min(128 * videos, 512 if videos < 32 else 1024)
        return [
            self._random_cut(lambda: self.variations.original(int(rng.integers(videos))), rng)
            for _ in range(count)
        ]

    def _fixed_cuts(self, rng: np.random.Generator) -> list[Example]:
        courses = map(self.variations.original, range(len(self._timelines)))
        return [
            self.cut(course, alpha * course.bounds[-1], rng)
            for course in courses
            for alpha in self._preset.cuts
        ]

    def _random_cut(self, draw: Callable[[], Course], rng: np.random.Generator) -> Example:
        for _ in range(_ATTEMPTS):
            course = draw()
            if rng.random() < _STARTS_LATE.get(self._input, _STARTS_LATE_OTHERWISE):
                course = _without_start(course, rng.uniform(0, 0.6) * course.bounds[-1])
            until = rng.uniform(0.02, 0.4 if rng.random() < _EARLY else 0.98) * course.bounds[-1]
            if self._input == "sightings" and rng.random() < 0.5:
                until = np.exp(rng.uniform(0, np.log(30)))  # the first half minute is what users bring
            if until <= 0.98 * course.bounds[-1]:
                example = self.cut(course, float(until), rng)
                if self._input != "sightings" or example.observation.seeds.any():  # or there is no forecast
                    return example
        raise DataError(
            f"{self._timelines[0].file}: nothing can be observed in these timelines; check --graph"
        )

    def cut(self, course: Course, until: float, rng: np.random.Generator) -> Example:
        observation = self._observer.observe(until, *self._witness(course, until, rng))
        size, starts, ends = self._size, course.bounds[:-1], course.bounds[1:]
        edges = np.concatenate([[0], observation.times, until + BIN_EDGES[1:] * (ends[-1] - until)])
        truth = overlaps(edges, starts, ends) @ self._one_hot[course.classes]

        lengths = np.minimum(ends, until + size.span * ends[-1]) - np.maximum(starts, until)
        coming, lengths = course.classes[lengths > 0], lengths[lengths > 0][: size.queries]
        actions, shares = np.full(size.queries, size.classes), np.zeros(size.queries, np.float32)
        actions[: len(lengths)], shares[: len(lengths)] = coming[: len(lengths)], lengths / lengths.sum()
        rows = len(observation.times)
        return Example(
            observation, course, truth[:rows], actions, shares, truth[rows:], self._uses[coming].any(axis=0)
        )


def _without_start(course: Course, seconds: float) -> Course:
    kept = course.bounds[1:] > seconds
    return Course(course.steps[kept], course.classes[kept], np.append(0, course.bounds[1:][kept] - seconds))
