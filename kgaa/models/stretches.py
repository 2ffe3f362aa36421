"""Steps by their looks alone, in no expected order: for a library's footage, and for a model of objects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.decoding import viterbi
from kgaa.models.evidence import Evidence, positions_in, to_nodes
from kgaa.types import Array, Step


@dataclass(frozen=True)
class StretchSettings:
    least_chance: float = 0.02
    switch: float = 3.0
    """A change of action costs this many nat-seconds, so a step must be plain to see for about 1.5 s."""
    nearby_seconds: float = 4.0
    """How far from a row an object may be detected, and still count for it."""
    nothing: float = 0.25
    """The evidence from objects at which an action is as likely as none."""


class Stretch(NamedTuple):
    start: float
    end: float
    chances: Array
    """(classes,) the mean of each action's. What is missing from 1 is that none of them shows."""


@dataclass(frozen=True, eq=False)
class Stretches:
    """Viterbi decoding of each row's action, with a fixed cost for a change."""

    graph: KnowledgeGraph
    labels: tuple[str, ...]
    knows_actions: bool
    """That of the model's recogniser. If it does not, steps are told by their objects."""
    settings: StretchSettings

    def steps(self, recognised: Evidence, detected: Evidence | None) -> list[Step]:
        """Each stretch whose action is likelier than none."""
        return [
            Step(self.labels[chances.argmax()], start, end, float(chances.max()))
            for start, end, chances in self(recognised, detected)
            if chances.max() > 1 - chances.sum()
        ]

    def __call__(self, recognised: Evidence, detected: Evidence | None) -> list[Stretch]:
        """The rows' time in stretches of one action each."""
        instants, seconds = recognised.instants, recognised.ends - recognised.starts
        if self.knows_actions:
            chances = recognised.shown[:, : len(self.labels)]
        else:
            chances = self._from_objects(recognised, detected)

        path = chances.argmax(axis=1)
        if len(contenders := np.unique(path)) > 1:
            changes = np.full((len(contenders),) * 2, self.settings.switch)
            scores = np.log(chances[:, contenders] + self.settings.least_chance) * seconds[:, None]
            path = contenders[viterbi(scores, changes, 0 * changes)]
        rows, bounds = [0], [float(recognised.starts[0])]
        for row in np.flatnonzero(path[1:] != path[:-1]).tolist():
            # The change lies between two rows' instants, where the old action's lead runs out.
            lead = chances[row : row + 2, path[row]] - chances[row : row + 2, path[row + 1]]
            share = lead[0] / (lead[0] - lead[1]) if lead[0] > 0 > lead[1] else 0.5
            rows.append(row + 1)
            bounds.append(float(instants[row] + share * (instants[row + 1] - instants[row])))
        return [
            Stretch(start, end, seconds[first:last] @ chances[first:last] / seconds[first:last].sum())
            for start, end, first, last in zip(
                bounds, [*bounds[1:], float(recognised.ends[-1])], rows, [*rows[1:], None], strict=True
            )
        ]

    def _from_objects(self, recognised: Evidence, detected: Evidence | None) -> Array:
        """An action shows by its own score, or by those of its objects and tools."""
        graph, nearby = self.graph, self.settings.nearby_seconds
        nodes = recognised.scores @ to_nodes(recognised.nodes, graph)
        if detected:
            first, last = np.searchsorted(
                detected.instants, np.add.outer([-nearby, nearby], recognised.instants)
            )
            totals = np.pad(detected.scores.cumsum(axis=0), ((1, 0), (0, 0)))
            means = (totals[last] - totals[first]) / (last - first).clip(1)[:, None]
            nodes += means @ to_nodes(detected.nodes, graph)
        objects, tools = (
            np.stack([nodes[:, own].max(axis=1, initial=0).clip(max=1) for own in mask], axis=1)
            for mask in graph.handled_by(self.labels)
        )
        own_scores = np.pad(nodes, ((0, 0), (0, 1)))[:, positions_in(graph, self.labels)]
        evidence = own_scores + ((objects + tools) / 2) ** 2
        return evidence / (evidence.sum(axis=1, keepdims=True) + self.settings.nothing)
