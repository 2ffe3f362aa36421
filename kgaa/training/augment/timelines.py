"""New timelines from old ones: spliced, reordered and stretched, as far as the training videos vary."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgaa.datasets.dataset import Timeline, groups_of
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.types import Array, Segment

_SPLICE, _REORDER = 0.7, 0.9
"""The chance of one more of each, where no two people did the steps in the same order."""
_TRIES = 24
_HABIT, _ENOUGH_PEOPLE = 0.6, 16
"""How far a new order keeps to the joins that are common. Fewer people hardly show which those are."""
_ENOUGH_VIDEOS = 6
"""An order that this many videos agree on is believed, even where the graph gives no reason for it."""
_STRETCH = (0.1, 0.35)
"""Lengths are stretched as much as they vary in the videos, within these log deviations."""
_PACE, _BORROW = 0.4, 0.8


class StepSequence(NamedTuple):
    """A timeline made of the training videos' steps."""

    steps: Array
    """Positions in ``Variations``' tables."""
    classes: Array
    bounds: Array
    """(steps + 1,) seconds, from 0."""

    def segments(self, labels: Sequence[str]) -> list[Segment]:
        bounds = self.bounds.tolist()
        return [Segment(labels[c], bounds[i], bounds[i + 1]) for i, c in enumerate(self.classes.tolist())]


class Variations:
    """Holds every step of every timeline in flat tables. ``graph`` may have actions and nothing else."""

    def __init__(
        self,
        timelines: Sequence[Timeline],
        labels: Sequence[str],
        graph: KnowledgeGraph,
        reorders: bool = True,
    ) -> None:
        self._reorders = reorders
        numbers, self._edge = {label: number for number, label in enumerate(labels)}, len(labels)
        rows = [(v, numbers[s.action], s.start, s.end) for v, t in enumerate(timelines) for s in t.segments]
        videos, classes, self.starts, self.ends = np.array(rows).T
        self.videos, self.classes = videos.astype(int), classes.astype(int)
        self._firsts = np.searchsorted(self.videos, np.arange(len(timelines) + 1))
        self._of_class = [np.flatnonzero(self.classes == number) for number in range(len(labels))]

        # A person's pace is taken out of each step's length, so that steps can change hands.
        lengths = self.ends - self.starts
        counts = np.bincount(self.classes, minlength=len(labels)).clip(1)
        usual = np.exp(np.bincount(self.classes, np.log(lengths), len(labels)) / counts)[self.classes]
        self._paces = np.log(np.bincount(self.videos, lengths) / np.bincount(self.videos, usual))
        self._log_lengths = np.log(lengths) - self._paces[self.videos]
        self._stretch = float(np.std(np.log(lengths / usual)).clip(*_STRETCH))
        self._by_class = np.argsort(self.classes, kind="stable")
        self._class_starts = np.searchsorted(self.classes[self._by_class], np.arange(len(labels) + 1))

        self._done = np.zeros((len(rows), len(labels)), bool)
        joined = np.zeros((len(labels) + 1,) * 2, int)
        before = np.zeros((len(labels),) * 2, int)
        for video in range(len(timelines)):
            steps = self.own_steps(video)
            order = self.classes[steps]
            self._done[steps] = np.logical_or.accumulate(order[:, None] == np.arange(len(labels)))
            joined[np.append(self._edge, order), np.append(order, self._edge)] += 1
            earlier, later = np.triu_indices(len(order), 1)
            before[order[earlier], order[later]] += 1
        self.follows = joined > 0
        """Whether the column's action came straight after the row's. The last is the start and the end."""

        # The share of orders that only one person used estimates how often the next person's will be new.
        groups = groups_of(timelines)
        orders = Counter(order for g in groups for order in {tuple(s.action for s in t.segments) for t in g})
        self._novelty = sum(count == 1 for count in orders.values()) / orders.total()
        self._habits = _HABIT * min(1, len(groups) / _ENOUGH_PEOPLE) ** 2 * np.log(joined + 0.5)

        objects, tools = (mask.astype(np.float32) for mask in graph.handled_by(labels))
        self._same_object = np.pad(objects @ objects.T > 0, (0, 1))
        unknown = ~(objects + tools).any(axis=1)
        linked = (objects @ (objects + tools).T > 0) | unknown
        needed = (before > 0) & (before.T == 0) & (linked | linked.T | (before >= _ENOUGH_VIDEOS))
        for _ in range(3):
            needed |= (needed.astype(np.float32) @ needed.astype(np.float32) > 0) & (before.T == 0)
        self._keeps_order = needed | ((before.T == 0) & (linked | linked.T))
        self._trust_in_graph = 0.0 if unknown.all() else 4 / (3 + len(groups))

    def own_steps(self, video: int) -> Array:
        return np.arange(self._firsts[video], self._firsts[video + 1])

    def original(self, video: int) -> StepSequence:
        steps = self.own_steps(video)
        return StepSequence(steps, self.classes[steps], np.append(0, self.ends[steps]))

    def order(self, rng: np.random.Generator) -> Array:
        """The steps of a random video, in an order that another person might have taken."""
        steps = self.own_steps(int(rng.integers(len(self._paces))))
        while rng.random() < _SPLICE * min(1, 2 * self._novelty):
            steps = self._spliced(steps, rng)
        while rng.random() < _REORDER * self._novelty * self._reorders:
            steps = steps[self.exchange(self.classes[steps], rng)]
        return steps

    def timed(self, steps: Array, rng: np.random.Generator) -> StepSequence:
        """Each length is drawn towards that of another instance of its action, and then stretched."""
        classes, (pick, borrow) = self.classes[steps], rng.random((2, len(steps)))
        first, last = self._class_starts[classes], self._class_starts[classes + 1]
        own, other = (
            self._log_lengths[steps],
            self._log_lengths[self._by_class[first + (pick * (last - first)).astype(int)]],
        )
        pace = self._paces[self.videos[steps[0]]] + rng.normal(0, _PACE * self._stretch)
        lengths = np.exp(own + _BORROW * borrow * (other - own) + rng.normal(pace, self._stretch, len(steps)))
        return StepSequence(steps, classes, np.concatenate([[0], lengths.cumsum()]))

    def _spliced(self, steps: Array, rng: np.random.Generator) -> Array:
        """Go on as another video did from the same action, with at most one difference in what was done."""
        kept = steps[: rng.integers(len(steps)) + 1]
        done = np.zeros(self._edge, bool)
        done[self.classes[kept]] = True
        others = self._of_class[self.classes[kept[-1]]]
        others = others[rng.permutation(len(others))[: 2 * _TRIES]]
        distance = (self._done[others] != done).sum(axis=1) + 99 * (
            self.videos[others] == self.videos[kept[-1]]
        )
        best = np.argmin(distance - rng.gumbel(size=len(others)))
        if distance[best] > 1:
            return steps
        return np.append(kept, np.arange(others[best] + 1, self._firsts[self.videos[others[best]] + 1]))

    def exchange(self, classes: Array, rng: np.random.Generator) -> Array:
        """A permutation that exchanges two neighbouring stretches, without parting steps on one object.

        The three new joins must each have been seen. With few videos few have, so the graph may vouch:
        nothing in the first stretch must be something that the second needs. Rarer joins than the old ones
        are taken only at times, as in Metropolis sampling, so that the usual order stays usual.
        """
        order, places = np.concatenate([[self._edge], classes, [self._edge]]), np.arange(len(classes))
        joins = np.flatnonzero(~self._same_object[order[:-1], order[1:]])
        a, b, c = np.sort(joins[rng.integers(len(joins), size=(3, _TRIES))], axis=0)
        left, right = order[[a, c, b]], order[[b + 1, a + 1, c + 1]]
        if rng.random() < self._trust_in_graph:
            blocked = np.pad(self._keeps_order[np.ix_(order[1:-1], order[1:-1])].cumsum(0).cumsum(1), (1, 0))
            allowed = (blocked[b, c] - blocked[a, c] - blocked[b, b] + blocked[a, b] == 0) & (
                left != right
            ).all(0)
        else:
            allowed = self.follows[left, right].all(axis=0)
        allowed &= (a < b) & (b < c)
        first = allowed.argmax()
        i, j, k = cuts = np.array([a[first], b[first], c[first]])
        gain = self._habits[left[:, first], right[:, first]] - self._habits[order[cuts], order[cuts + 1]]
        if not allowed[first] or gain.sum() < -rng.exponential():
            return places
        return np.concatenate([places[:i], places[j:k], places[i:j], places[k:]])
