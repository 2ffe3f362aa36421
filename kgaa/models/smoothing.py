"""A whole video's steps, from its past and its future: forward-backward on the tracker's beam."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kgaa.models.beam import Links
from kgaa.models.decoding import viterbi
from kgaa.models.evidence import Evidence, Sight
from kgaa.models.tracker import Track, Tracker
from kgaa.types import Array, Step

_AHEAD = 2048
"""At least this many later rows bear on each. Only twice as many are in memory."""
_SWITCH = 0.02
"""A change of step must gain as much probability as this share of a usual step holds."""


class _Node(NamedTuple):
    classes: Array
    links: Links | None


def smoothed(tracks: Iterable[Track]) -> Array:
    """(tracks, classes) each one's probabilities, given those that follow."""
    nodes: list[_Node] = []
    parts = []
    for track in tracks:
        nodes.append(_Node(track.beam.classes.astype(np.int16), track.links))
        if len(nodes) == 2 * _AHEAD:
            parts.append(_backward(nodes, track)[:_AHEAD])
            del nodes[:_AHEAD]
    return np.concatenate([*parts, _backward(nodes, track)])


def _backward(nodes: list[_Node], last: Track) -> Array:
    chances, weights = np.zeros((len(nodes), len(last.row))), last.beam.weights
    for number in reversed(range(len(nodes))):
        classes, links = nodes[number]
        chances[number] = np.bincount(classes, weights, len(last.row))
        if links and number:
            flows = np.append(weights, 0)[links.children] * links.shares
            weights = np.bincount(links.parents, flows, len(nodes[number - 1].classes))
    return chances


def segmented(tracker: Tracker, evidence: Evidence) -> tuple[tuple[Step, ...], float]:
    """The steps without idle time, and the share of the video that is expected to be labelled rightly."""
    rows, instants, known = [], [], []

    def noted(track: Track) -> Track:
        rows.append(track.row)
        instants.append(max(track.instant, 0))
        known.append(track.sight != Sight.FOREIGN)
        return track

    chances = smoothed(map(noted, tracker.tracks(tracker.start, evidence)))
    chances = tracker.calibrated(chances, np.array(rows), tracker.settings.smoothed)
    bounds = np.concatenate([[0], np.convolve(instants, [0.5, 0.5])[1:-1], evidence.ends[-1:]])
    seconds, contenders = np.diff(bounds), np.unique(chances.argmax(axis=1))
    changes = np.full((len(contenders),) * 2, _SWITCH * np.median(tracker.procedure.steps.medians))
    path = contenders[viterbi(chances[:, contenders] * seconds[:, None], changes, 0 * changes)]
    sure = chances[np.arange(len(path)), path] * seconds

    steps, first = [], 0
    for step, run in groupby(path.tolist()):
        last = first + len(list(run))
        start, end = (round(float(bounds[at]), 3) for at in (first, last))
        if step < len(tracker.steps) and start < end:
            confidence = round(float(sure[first:last].sum() / seconds[first:last].sum()), 3)
            steps.append(Step(tracker.steps[step], start, end, confidence))
        first = last
    return tuple(steps), round(float(sure @ known / seconds.sum()), 3)
