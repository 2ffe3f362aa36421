"""From a clip to the model's input. Training, evaluation, files and streams all go through ``observe``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.evidence import Clip, Evidence, overlaps, positions_in, to_nodes
from kgaa.types import Array, Segment, mean_where_found


@dataclass(frozen=True, eq=False)
class Observation:
    """What the network reads at one instant, and the evidence that this was pooled from."""

    times: Array
    """(windows,) the end of each; the last is the instant itself."""
    values: Array
    """(windows, D) what the encoder reads."""
    seeds: Array
    """(nodes,) the score of each node that starts the graph search, and 0 for the others."""
    objects: tuple[str, ...] = ()
    """Those that were stated, then those that frames agree on."""
    recognised: Evidence | None = None
    detected: Evidence | None = None
    stated: Evidence | None = None

    @property
    def now(self) -> float:
        return float(self.times[-1])


@dataclass(frozen=True)
class ObserverSettings:
    windows: int = 8
    newest_share: float = 0.01
    """Windows narrow geometrically, down to this share of the clip, so that a few hold any length."""
    rate: float | None = None
    """If set, windows are equal and this many fall in a second, up to ``windows``, as FUTR was published."""
    reads_features: bool = False
    """Whether a window holds the newest row of features itself, and not the evidence."""
    sure_score: float = 0.5
    sure_seconds: float = 1.0
    """An action seeds the search once it has been recognised above ``sure_score`` for this long."""
    seed_seconds: float = 2.0
    """The time constant with which its seed then grows."""


class Observer:
    """Pools evidence into windows, with one score for each node that the model was trained with.

    The actions come first. ``graph`` may differ from ``trained``, the model's own: nodes are matched by name
    and alias, and a node that is new acts through the graph search alone.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        trained: KnowledgeGraph,
        labels: Sequence[str],
        settings: ObserverSettings,
    ) -> None:
        self.settings, self._graph = settings, graph
        classes = {trained.index(label) for label in labels}
        names = [*labels, *(name for at, name in enumerate(trained.names) if at not in classes)]
        self._columns = np.array(positions_in(graph, names))
        self._actions = np.array([node.kind == "action" for node in graph.nodes])
        self._shares = 1 - np.append(np.geomspace(1, settings.newest_share, settings.windows), 0)
        self._to_nodes = lru_cache(maxsize=8)(partial(to_nodes, graph=graph))

    def observe(
        self, clip: Clip, until: float, objects: Sequence[str] = (), steps: Sequence[Segment] = ()
    ) -> Observation:
        """The clip at ``until``, with the stated ``objects`` and ``steps``. Later steps are ignored."""
        recognised, detected, stated = clip.recognised(until), clip.detected(until), None
        edges = self._edges(until)
        table = np.zeros((len(edges) - 1, len(self._graph) + 1), np.float32)  # with a column for absent nodes
        values, seeds = table[:, :-1], np.zeros(len(self._graph), np.float32)

        if recognised:
            recognised = recognised.held_until(until)
            if not self.settings.reads_features:
                values += self._pooled(recognised, edges)
            seeds += self._sure_actions(recognised)
        if detected and detected.nodes:
            np.maximum(values, self._pooled(detected, edges), out=values)
            seeds += detected.weight * mean_where_found(detected.scores) @ self._to_nodes(detected.nodes)
        for name in objects:
            values[:, self._graph.index(name)] = seeds[self._graph.index(name)] = 1
        if steps:
            covered = self._pooled(stated := Evidence.of_steps(steps, until), edges)
            values *= 1 - covered.sum(axis=1, keepdims=True).clip(max=1) * self._actions  # facts beat guesses
            values += covered
            seeds[list(map(self._graph.index, stated.nodes))] = 1

        read = table[:, self._columns]
        if recognised and recognised.rows is not None and self.settings.reads_features:
            newest = (np.searchsorted(recognised.ends, edges[1:] + 1e-6) - 1).clip(0)
            read = np.asarray(recognised.rows[newest], np.float32)
        known = tuple(dict.fromkeys([*objects, *(detected.nodes if detected else ())]))
        return Observation(edges[1:], read, seeds, known, recognised, detected, stated)

    def without(self, observation: Observation, name: str) -> Observation:
        """What the network would read, had nothing shown or stated this object."""
        node, values = self._graph.index(name), observation.values
        return replace(
            observation,
            values=values if self.settings.reads_features else values * (self._columns != node),
            seeds=observation.seeds * (np.arange(len(self._graph)) != node),
        )

    def _edges(self, until: float) -> Array:
        if self.settings.rate is None:
            return until * self._shares
        return np.linspace(0, until, 1 + min(math.ceil(until * self.settings.rate), self.settings.windows))

    def _pooled(self, evidence: Evidence, edges: Array) -> Array:
        """(windows, nodes) the mean over each window."""
        means = overlaps(edges, evidence.starts, evidence.ends) @ evidence.scores
        return evidence.weight * means @ self._to_nodes(evidence.nodes)

    def _sure_actions(self, evidence: Evidence) -> Array:
        settings, scores = self.settings, evidence.scores @ self._to_nodes(evidence.nodes)
        seconds = (evidence.ends - evidence.starts) @ (scores > settings.sure_score) * self._actions
        # Whole rows often add up to just this long, and rounding must not decide.
        enough = seconds >= min(settings.sure_seconds, evidence.ends[-1] / 2) - 1e-5
        return evidence.weight * -np.expm1(-seconds / settings.seed_seconds) * enough
