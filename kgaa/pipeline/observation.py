"""Turns all that is known at one instant into what the model reads. Training and forecasts both use it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.kg_futr import Dimensions
from kgaa.types import Array, Detections, Features, Observation, Segment

STATED = 1.0
SEEN = 0.6
"""Pretrained networks' scores are scaled by this, so that the model can tell them from what is stated."""

_NEWEST_SHARE = 0.01
_SURE, _SURE_SECONDS = 0.5, 1.0
"""An action seeds the search once it has been recognised above this score for this long."""


class Sightings(NamedTuple):
    """The evidence for ``Observer.observe``."""

    features: Features | None
    detections: Detections | None
    objects: list[str]
    steps: list[Segment]


def overlaps(edges: Array, starts: Array, ends: Array) -> Array:
    """(windows, spans) the share of each window between ``edges`` that each span covers."""
    shared = np.minimum(edges[1:, None], ends) - np.maximum(edges[:-1, None], starts)
    return (shared.clip(0) / (edges[1:] - edges[:-1])[:, None]).astype(np.float32)


class Observer:
    """Gives each window one score for each node that the model was trained with, its actions first.

    Windows narrow towards the present, so that a few rows hold a clip of any length. ``graph`` may differ
    from ``trained``, the model's own: nodes are matched by name and alias, and a node that is new acts
    through the graph search alone.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        trained: KnowledgeGraph,
        labels: Sequence[str],
        size: Dimensions,
        recognises: bool = False,
    ) -> None:
        """``recognises`` says that class scores come from the model's own first pass."""
        self._graph, self._size, self._trust = graph, size, STATED if recognises else SEEN
        self._reads_values = recognises and size.rate is not None
        classes = {trained.index(label) for label in labels}
        names = [*labels, *(name for at, name in enumerate(trained.names) if at not in classes)]
        self._columns = np.array([len(graph) if (at := graph.find(name)) is None else at for name in names])
        self._actions = np.array([node.kind == "action" for node in graph.nodes] + [False])
        self._shares = 1 - np.append(np.geomspace(1, _NEWEST_SHARE, size.rows), 0)
        self._class_nodes = lru_cache(maxsize=4)(self._map_classes)

    def observe(
        self,
        until: float,
        features: Features | None = None,
        detections: Detections | None = None,
        objects: Sequence[str] = (),
        steps: Sequence[Segment] = (),
    ) -> Observation:
        """``features`` and ``detections`` end at ``until``. ``steps`` may go on: the rest is ignored."""
        edges = self._edges(until)
        values = np.zeros((len(edges) - 1, len(self._graph) + 1), np.float32)  # the last column stays empty
        seeds = np.zeros(len(self._graph) + 1, np.float32)

        if features is not None and features.classes:
            scores = self.node_scores(features)
            bounds = np.concatenate([[0], features.times[:-1], [until]])
            if not self._reads_values:
                values += self._trust * overlaps(edges, bounds[:-1], bounds[1:]) @ scores
            sure = (bounds[1:] - bounds[:-1]) @ (scores > _SURE) * self._actions
            seeds += self._trust * -np.expm1(-sure / 2) * (sure >= min(_SURE_SECONDS, until / 2))
        confirmed = {} if detections is None else detections.confirmed
        if detections is not None and confirmed:
            names, table = detections.by_frame
            means = (
                SEEN
                * overlaps(edges, detections.inspected, np.append(detections.inspected[1:], until))
                @ table
            )
            for name, score in confirmed.items():
                node = self._graph.index(name)
                values[:, node] = np.maximum(values[:, node], means[:, names.index(name)])
                seeds[node] = SEEN * score
        for name in objects:
            values[:, self._graph.index(name)] = seeds[self._graph.index(name)] = STATED
        if steps := [step for step in steps if step.start < until]:
            nodes = [self._graph.index(step.action) for step in steps]
            covered = overlaps(edges, *np.array([(step.start, step.end) for step in steps]).T)
            values *= (
                1 - covered.sum(axis=1, keepdims=True).clip(max=1) * self._actions
            )  # stated, not guessed
            np.add.at(values.T, nodes, STATED * covered.T)
            seeds[nodes] = STATED

        rows = values[:, self._columns]
        if features is not None and self._reads_values:
            newest = (np.searchsorted(features.times, edges[1:] + 1e-6) - 1).clip(0)
            rows = np.asarray(features.values[newest], np.float32)
        return Observation(edges[1:], rows, seeds[:-1], tuple(dict.fromkeys([*objects, *confirmed])))

    def node_scores(self, features: Features) -> Array:
        """(T, nodes + 1) the class scores, read through the graph's aliases. The last column stays empty."""
        classes, to_nodes = self._class_nodes(features.classes)
        return features.class_scores[:, classes].astype(np.float32) @ to_nodes

    def without(self, observation: Observation, name: str) -> Observation:
        """The same observation, had nothing shown or stated this object."""
        node = self._graph.index(name)
        values = observation.values if self._reads_values else observation.values * (self._columns != node)
        seeds = observation.seeds * (np.arange(len(self._graph)) != node)
        return replace(observation, values=values, seeds=seeds)

    def essentials(self, features: Features) -> Features:
        """Only what ``observe`` reads of them, for a stream to keep."""
        classes = self._class_nodes(features.classes)[0]
        return replace(
            features,
            values=features.values[:, : None if self._reads_values else 0].copy(),
            class_scores=features.class_scores[:, classes],
            classes=tuple(features.classes[number] for number in classes),
        )

    def _edges(self, until: float) -> Array:
        if self._size.rate is None:
            return until * self._shares
        return np.linspace(0, until, 1 + min(math.ceil(until * self._size.rate), self._size.rows))

    def _map_classes(self, classes: tuple[str, ...]) -> tuple[Array, Array]:
        """The classes that the graph has a name or an alias for, and a matrix from those to their nodes."""
        known = {
            number: at for number, name in enumerate(classes) if (at := self._graph.find(name)) is not None
        }
        to_nodes = np.zeros((len(known), len(self._graph) + 1), np.float32)
        to_nodes[range(len(known)), list(known.values())] = 1
        return np.array(list(known), int), to_nodes
