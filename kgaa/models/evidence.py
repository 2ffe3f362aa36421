"""Evidence: whatever is seen or stated, as a score for each graph node over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Protocol, Self

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.types import Array, Features, Segment

_COLUMNS = "starts", "ends", "instants", "scores", "rows", "sights", "coming"


class Sight(IntEnum):
    """What a row is a picture of."""

    TASK = 0
    UNFAMILIAR = 1
    """The task, but less like the training videos than they are like each other."""
    STILL = 2
    """The task's scene, or one like it, with nobody at work."""
    FOREIGN = 3


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one source says of some nodes, in T spans of time."""

    nodes: tuple[str, ...]
    """By any name or alias. Columns that mean one node add up, and those that mean none are ignored."""
    starts: Array
    ends: Array
    instants: Array
    """(T,) when each span's picture was taken."""
    scores: Array
    """(T, nodes) from 0 to 1."""
    weight: float = 1.0
    """A pretrained network's scores count for less, so that a model can tell them from what is stated."""
    source: str = ""
    """The backbone or the detector that it comes from."""
    rows: Array | None = None
    """(T, D) the features behind the scores, for the published recipe, whose encoder reads those."""
    sights: Array | None = None
    """(T,) each row's ``Sight``, if the source can tell."""
    coming: Array | None = None
    """(T, nodes) how much each row looks like the time before that step, if the source can tell."""

    @classmethod
    def of_rows(
        cls, nodes: tuple[str, ...], ends: Array, instants: Array, scores: Array, **rest: Any
    ) -> Self:
        """Each row's scores stand for the time since the row before it."""
        return cls(nodes, np.append(0, ends[:-1]), ends, instants, scores, **rest)

    @classmethod
    def of_features(cls, nodes: tuple[str, ...], features: Features, scores: Array, **rest: Any) -> Self:
        return cls.of_rows(
            nodes, features.times, features.middles, scores, source=features.recipe.model, **rest
        )

    @classmethod
    def of_steps(cls, steps: Sequence[Segment], until: float) -> Self:
        """Those of the steps that have begun, cut at ``until``."""
        steps = [step for step in steps if step.start < until]
        starts, ends = np.array([(step.start, min(step.end, until)) for step in steps]).reshape(-1, 2).T
        actions = tuple(step.action for step in steps)
        return cls(actions, starts, ends, (starts + ends) / 2, np.eye(len(steps), dtype=np.float32))

    @property
    def shown(self) -> Array:
        """The scores, but 0 in rows that do not show the task."""
        return self.scores if self.sights is None else self.scores * (self.sights < Sight.STILL)[:, None]

    def held_until(self, seconds: float) -> Self:
        """The newest scores stand until there are newer ones (a zero-order hold)."""
        return replace(self, ends=np.append(self.ends[:-1], seconds))

    def __getitem__(self, chosen: slice | Array) -> Self:
        return replace(self, **{name: column[chosen] for name, column in self._columns().items()})

    def between(self, start: float, end: float) -> Self:
        """The rows that end after ``start`` and by ``end``."""
        return self[slice(*np.searchsorted(self.ends, [start + 1e-6, end + 1e-6]))]

    def then(self, later: Self) -> Self:
        """The rows of both. The first of the ``later`` ones stands for any gap between them."""
        joined: dict[str, Any] = {
            name: np.concatenate([own, getattr(later, name)]) for name, own in self._columns().items()
        }
        joined["starts"] = np.append(joined["starts"][0], joined["ends"][:-1])
        return replace(self, **joined)

    def _columns(self) -> dict[str, Any]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}


class Clip(Protocol):
    """Where a model's evidence comes from: a file, a stream, or a training timeline.

    Each answer rests on nothing after ``until``, and is None if the clip has no such source.
    """

    def recognised(self, until: float) -> Evidence | None:
        """From the backbone's rows."""

    def detected(self, until: float) -> Evidence | None:
        """From the detector's boxes. Its nodes are the objects that frames agree on, best first."""


class Unseen:
    """A clip of which only what is stated is known."""

    def recognised(self, until: float) -> None:
        return None

    def detected(self, until: float) -> None:
        return None


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def to_nodes(names: Sequence[str], graph: KnowledgeGraph) -> Array:
    """(names, nodes) the matrix that puts an evidence's columns on a graph's nodes."""
    matrix = np.zeros((len(names), len(graph) + 1), np.float32)
    matrix[range(len(names)), positions_in(graph, names)] = 1
    return matrix[:, :-1].copy()


def positions_in(graph: KnowledgeGraph, names: Sequence[str]) -> list[int]:
    """Each name's node, or ``len(graph)`` if the graph lacks it."""
    return [len(graph) if (at := graph.find(name)) is None else at for name in names]


def overlaps(edges: Array, starts: Array, ends: Array) -> Array:
    """(windows, spans) the share of each window between ``edges`` that each span covers."""
    shared = np.minimum(edges[1:, None], ends) - np.maximum(edges[:-1, None], starts)
    return (shared.clip(0) / (edges[1:] - edges[:-1])[:, None]).astype(np.float32)
