"""Which steps a video shows, and when."""

from typing import NamedTuple

import numpy as np

from kgaa.models.decoding import viterbi
from kgaa.pipeline.predictor import Predictor
from kgaa.types import Array, Detections, Features

_LEAST_CHANCE, _SWITCH = 0.02, 3.0
"""A change of action costs this many nat-seconds, so a step must be plain to see for about 1.5 s."""
_NEARBY_SECONDS = 4.0
_NOTHING = 0.25
"""The evidence from objects at which an action is as likely as none."""


class Stretch(NamedTuple):
    start: float
    end: float
    chances: Array
    """(classes,) the mean of each action's."""


def stretches(predictor: Predictor, features: Features, detections: Detections | None) -> list[Stretch]:
    """The video in stretches of one action each. ``features`` have been through the first pass."""
    times, window = features.times, features.recipe.window or features.times[0]
    middles, seconds = (times + (times - window).clip(0)) / 2, np.diff(times, prepend=0)
    if predictor.checkpoint.input == "features":
        chances = features.class_scores[:, : len(predictor.checkpoint.labels)]
    else:
        chances = _from_objects(predictor, features, detections, middles)

    path = chances.argmax(axis=1)
    if len(contenders := np.unique(path)) > 1:
        changes = np.full((len(contenders),) * 2, _SWITCH)
        scores = np.log(chances[:, contenders] + _LEAST_CHANCE) * seconds[:, None]
        path = contenders[viterbi(scores, changes, 0 * changes)]
    rows, bounds = [0], [0.0]
    for row in np.flatnonzero(path[1:] != path[:-1]).tolist():
        # The change lies between two rows' middles, where the old action's lead runs out.
        lead = chances[row : row + 2, path[row]] - chances[row : row + 2, path[row + 1]]
        share = lead[0] / (lead[0] - lead[1]) if lead[0] > 0 > lead[1] else 0.5
        rows.append(row + 1)
        bounds.append(float(middles[row] + share * (middles[row + 1] - middles[row])))
    return [
        Stretch(start, end, seconds[first:last] @ chances[first:last] / seconds[first:last].sum())
        for start, end, first, last in zip(
            bounds, [*bounds[1:], float(times[-1])], rows, [*rows[1:], None], strict=True
        )
    ]


def _from_objects(
    predictor: Predictor, features: Features, detections: Detections | None, middles: Array
) -> Array:
    """For a model that never saw a video: an action shows by its class score, or by its objects and tools."""
    graph, labels = predictor.graph, predictor.checkpoint.labels
    nodes = predictor.observer.node_scores(features)
    if detections is not None:
        names, table = detections.by_frame
        first, last = np.searchsorted(
            detections.inspected, [middles - _NEARBY_SECONDS, middles + _NEARBY_SECONDS]
        )
        for name in detections.confirmed:
            total = np.append(0, table[:, names.index(name)].cumsum())
            nodes[:, graph.index(name)] += (total[last] - total[first]) / (last - first).clip(1)
    objects, tools = (
        np.stack([nodes[:, :-1][:, own].max(axis=1, initial=0).clip(max=1) for own in mask], axis=1)
        for mask in graph.handled_by(labels)
    )
    own_nodes = [len(graph) if (at := graph.find(label)) is None else at for label in labels]
    evidence = nodes[:, own_nodes] + ((objects + tools) / 2) ** 2
    return evidence / (evidence.sum(axis=1, keepdims=True) + _NOTHING)
