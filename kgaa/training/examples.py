"""Training examples: a timeline cut at a random moment, with what was observed and what came next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kgaa.errors import DataError
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.kg_futr import Dimensions
from kgaa.pipeline.observation import Observer
from kgaa.training.datasets import Timeline
from kgaa.training.simulation import Simulator, state_steps
from kgaa.types import Array, Observation, Segment

_STARTS_LATE = 0.15
"""How often the clip begins in the middle of the activity, as users' clips do."""
_STRETCH = 0.15
_ATTEMPTS = 1000


@dataclass(frozen=True, eq=False)
class Example:
    observation: Observation
    observed: Array
    """(T,) the class at the end of each row's window."""
    actions: Array
    """(queries,) the class of each future step, starting with the one under way, and then NONE."""
    shares: Array
    """(queries,) each of those steps' share of the time remaining."""
    remaining: float
    used: Array
    """(nodes,) the nodes that the future actions use."""


class ExampleMaker:
    def __init__(
        self, labels: Sequence[str], graph: KnowledgeGraph, size: Dimensions, sightings: bool
    ) -> None:
        self._classes = {label: number for number, label in enumerate(labels)}
        self._size = size
        self._observer = Observer(graph, graph, size.max_rows)
        self._simulator = Simulator(graph) if sightings else None
        self._uses = np.zeros((len(labels), len(graph)), bool)
        for label, number in self._classes.items():
            self._uses[number, list(graph.used_by(label))] = True

    def draw(self, timelines: Sequence[Timeline], count: int, rng: np.random.Generator) -> list[Example]:
        """Examples in which something is observed, since no forecast is made from nothing."""
        return [self._draw_one(timelines, rng) for _ in range(count)]

    def _draw_one(self, timelines: Sequence[Timeline], rng: np.random.Generator) -> Example:
        for _ in range(_ATTEMPTS):
            segments = _vary(timelines[int(rng.integers(len(timelines)))], rng)
            length = segments[-1].end
            # Half of the cuts fall in the first half minute, which is what users bring.
            until = (
                rng.uniform(0.02, 0.95) * length if rng.random() < 0.5 else np.exp(rng.uniform(0, np.log(30)))
            )
            if until <= 0.95 * length:
                example = self.cut(segments, max(round(float(until), 3), 0.001), rng)
                if example.observation.seeds.any():
                    return example
        raise DataError(
            f"{timelines[0].file.parent}: nothing can be observed in these timelines; check --graph"
        )

    def cut(self, segments: Sequence[Segment], until: float, rng: np.random.Generator) -> Example:
        if self._simulator is None:
            observation = self._observer.observe(until, steps=state_steps(segments, until, rng))
        else:
            observation = self._observer.observe(until, *self._simulator.sight(segments, until, rng))
        classes = np.array([self._classes[segment.action] for segment in segments])
        ends = np.array([segment.end for segment in segments])
        future = classes[ends > until]
        lengths = np.diff(ends[ends > until], prepend=until)[: self._size.queries]
        spare = self._size.queries - len(lengths)
        return Example(
            observation,
            observed=classes[np.searchsorted(ends, observation.times)],
            actions=np.append(future[: len(lengths)], np.full(spare, self._size.classes)),
            shares=np.append(lengths / lengths.sum(), np.zeros(spare)).astype(np.float32),
            remaining=float(ends[-1] - until),
            used=self._uses[future].any(axis=0),
        )


def _vary(timeline: Timeline, rng: np.random.Generator) -> list[Segment]:
    """The same steps, each a little faster or slower, and now and then with the beginning cut off."""
    lengths = np.array([segment.end - segment.start for segment in timeline.segments])
    bounds = np.append(0, np.cumsum(lengths * rng.lognormal(0, _STRETCH, len(lengths))))
    if rng.random() < _STARTS_LATE:
        bounds = (bounds - rng.uniform(0, 0.6) * bounds[-1]).clip(0)
    spans = zip(timeline.segments, pairwise(bounds.tolist()), strict=True)
    return [Segment(segment.action, start, end) for segment, (start, end) in spans if end > start]
