"""Which alerts a model may raise. A false one costs more than a missed one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kgaa.datasets.dataset import Timeline, folds_of
from kgaa.models.alerts import Rules
from kgaa.models.tracker import Tracker
from kgaa.training.procedure import order_in
from kgaa.types import Array, Segment

_DOUBT, _DOUBT_POWER = 0.1, 6
"""The doubt that an alert allows, which shrinks with this power of the recogniser's accuracy."""
_SURE_SHARE = 0.25
"""Of a step's usual length."""
_FOUND, _FOUND_SHARE = 0.4, 0.95
"""A step must be recognised for this share of its time, in this share of the left-out takes."""
_SEEN = 0.6
"""The share of its rows that must show it by themselves. The prior alone would find a skipped step too."""
_PRECISION = 0.75


class Followed(NamedTuple):
    """A left-out take."""

    truth: Sequence[Segment]
    true: Array
    said: Array
    seen: Array
    """The step's number at each instant: in truth, by the tracker, and by that row alone."""
    alerted: set[int]


def mined_rules(timelines: Sequence[Timeline], tracker: Tracker, accuracy: float) -> Rules:
    """A step that every take had is needed by each step that it always came before, and by the end.

    Where takes differ in their order, neighbours may agree by chance. Then two steps must always have been so
    many places apart that no left-out take breaks such a rule of the others.
    """
    size = len(tracker.steps)

    def leads(takes: Sequence[Timeline]) -> Array:
        """(later, earlier) the fewest places by which one first came before the other, in takes with both."""
        least = np.full((size, size), np.inf)
        for take in takes:
            places = np.full(size, np.nan)
            firsts = list(dict.fromkeys(order_in(take, tracker.steps)))
            places[firsts] = range(len(firsts))
            least = np.fmin(least, places[:, None] - places)
        return least

    by_fold, margin = [leads(fold) for fold in folds_of(timelines)], 0.0
    for number, own in enumerate(by_fold if by_fold[1:] else ()):
        others = np.min(by_fold[:number] + by_fold[number + 1 :], axis=0)
        margin = max(margin, others[(own < 0) & np.isfinite(others)].max(initial=0))
    least = np.min(by_fold, axis=0)
    always = np.all(
        [np.isin(range(size), order_in(timeline, tracker.steps)) for timeline in timelines], axis=0
    )
    needs = np.vstack([np.isfinite(least) & (least > margin), np.ones(size, bool)]) & always
    return Rules(
        needs, _SURE_SHARE * tracker.procedure.steps.medians, np.array(1 - _DOUBT * accuracy**_DOUBT_POWER)
    )


def reliable_rules(rules: Rules, takes: Sequence[Followed], steps: Sequence[str]) -> Rules:
    """Those between a step that is seldom missed, and one that is seldom seen where it is not."""
    size = len(steps) + 1
    true, said, right, seen = (
        np.array([np.bincount(column(take), minlength=size) for take in takes])
        for column in (
            lambda t: t.true,
            lambda t: t.said,
            lambda t: t.true[t.true == t.said],
            lambda t: t.true[t.true == t.seen],
        )
    )
    found = (right >= (_FOUND * true).clip(1)).mean(axis=0)[:-1] >= _FOUND_SHARE
    found &= (seen.sum(axis=0) >= _SEEN * true.sum(axis=0))[:-1]
    found[list(set().union(*(take.alerted for take in takes)))] = False
    precise = np.append((right.sum(axis=0) >= (_PRECISION * said.sum(axis=0)).clip(1))[:-1], True)
    return replace(rules, needs=rules.needs & np.outer(precise, found))
