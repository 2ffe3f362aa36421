"""Turns all that is known at one instant into what the model reads. Training and forecasts both use it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.features import window_ends
from kgaa.pipeline.rows import SECOND
from kgaa.types import Array, Detections, Features, Observation, Segment

STATED = 1.0
STATED_EARLIER_IN_WINDOW = 0.8
SEEN = 0.6
"""The networks' scores are scaled by this, so that the model can tell them from what the user states."""


class Observer:
    """Gives each window one score for each node that the model was trained with.

    ``graph`` may differ from ``trained``, the model's own. Nodes are matched by name and alias; a node
    that is new acts through the graph search alone.
    """

    def __init__(self, graph: KnowledgeGraph, trained: KnowledgeGraph, max_rows: int) -> None:
        self._graph, self._max_rows = graph, max_rows
        positions = (graph.find(name) for name in trained.names)
        self._columns = np.array([len(graph) if position is None else position for position in positions])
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
        ends = window_ends(until) / SECOND
        times = ends[::-1][:: -(-len(ends) // self._max_rows)][::-1].copy()  # long clips get wider windows
        starts = np.append(0, times[:-1])
        values = np.zeros((len(times), len(self._graph) + 1), np.float32)  # the last column stays empty
        seeds = np.zeros(len(self._graph), np.float32)

        if features is not None:
            classes, nodes = self._class_nodes(features.classes)
            scores = _mean_in_windows(
                features.class_scores[:, classes], np.searchsorted(features.times, times, "right")
            )
            np.add.at(values.T, nodes, SEEN * scores.T)
        confirmed = {} if detections is None else detections.confirmed
        if detections is not None:
            names, table = detections.by_frame
            means = SEEN * _mean_in_windows(table, np.searchsorted(detections.inspected, times))
            for name, score in confirmed.items():
                node = self._graph.index(name)
                values[:, node] = np.maximum(values[:, node], means[:, names.index(name)])
                seeds[node] = SEEN * score
        for name in objects:
            values[:, self._graph.index(name)] = seeds[self._graph.index(name)] = STATED
        for step in steps:
            if step.start < until:
                node = self._graph.index(step.action)
                overlaps = (step.start < times) & (step.end > starts)
                scores = overlaps * np.where(step.end >= times, STATED, STATED_EARLIER_IN_WINDOW)
                values[:, node], seeds[node] = np.maximum(values[:, node], scores), STATED
        return Observation(
            times, values[:, self._columns], seeds, tuple(dict.fromkeys([*objects, *confirmed]))
        )

    def _map_classes(self, classes: tuple[str, ...]) -> tuple[list[int], list[int]]:
        """The backbone's classes that the graph has an alias for, and their nodes."""
        known = {
            number: node
            for number, name in enumerate(classes)
            if (node := self._graph.find(name)) is not None
        }
        return list(known), list(known.values())


def _mean_in_windows(rows: Array, counts: Array) -> Array:
    """Window i's mean of the rows from ``counts[i - 1]`` to ``counts[i]``; with none, the row before."""
    firsts = np.minimum(np.append(0, counts[:-1]), counts - 1)
    sums = np.concatenate([np.zeros((1, rows.shape[1])), rows.cumsum(axis=0, dtype=np.float64)])
    return (sums[counts] - sums[firsts]) / (counts - firsts)[:, None]
