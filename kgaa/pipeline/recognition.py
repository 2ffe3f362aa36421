"""Which steps a video shows, and when."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from kgaa.models.decoding import viterbi
from kgaa.models.kg_futr import Batch
from kgaa.pipeline.forecast import Outlook
from kgaa.pipeline.predictor import Predictor
from kgaa.types import Array, Detections, Features, Segment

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


def steps_seen(outlook: Outlook, predictor: Predictor) -> tuple[Segment, ...]:
    """What was stated, and around that what the first pass or the encoder's own head recognised."""
    features, labels, now = outlook.evidence.features, predictor.checkpoint.labels, outlook.evidence.now
    recognised: list[Segment] = []
    if features is not None and predictor.checkpoint.input == "features":
        found = stretches(predictor, features, None)
        recognised = [Segment(labels[each.chances.argmax()], each.start, each.end) for each in found]
    elif features is not None and predictor.network.size.encoder_layers:
        classes = predictor.network(Batch.of([outlook.observation]), outlook.context).observed[0].argmax(1)
        ends = outlook.observation.times.tolist()
        recognised = list(map(Segment, (labels[each] for each in classes.tolist()), [0.0, *ends], ends))

    steps = [*as_labelled(outlook.evidence.steps, predictor), *recognised]
    times = sorted({min(time, now) for step in steps for time in (step.start, step.end)})
    pieces = [
        (next((step.action for step in steps if step.start <= start < step.end), None), start, end)
        for start, end in pairwise(times)
    ]
    runs = [(action, list(run)) for action, run in groupby(pieces, key=lambda piece: piece[0])]
    return tuple(Segment(action, run[0][1], run[-1][2]) for action, run in runs if action)


def as_labelled(steps: Sequence[Segment], predictor: Predictor) -> tuple[Segment, ...]:
    """Under the names that the model's forecasts use, which may be the graph's aliases."""
    find = predictor.graph.find
    labels = {find(label): label for label in predictor.checkpoint.labels if find(label) is not None}
    return tuple(replace(step, action=labels.get(find(step.action), step.action)) for step in steps)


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
