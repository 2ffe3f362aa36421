"""Counts the tracker's prior from the training timelines."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from kgaa.datasets.dataset import Timeline
from kgaa.models.procedure import Durations, Order, Procedure
from kgaa.training.regression import fit_softmax
from kgaa.types import Array

USUAL_WEIGHTS = (0.65, -0.3, 0.2, 0.3, 0.85, -1.2, -0.4, 0.2)
"""Those of ``ORDER_TERMS`` that suit cooking, salads and generated loops alike. The takes then move them."""

_FIRMNESS = (5, 3, 10, 10, 5, 1, 1, 10)
_SURPRISE = 0.03
_MOST_TERMS = 20_000_000
_STEP_SPREAD, _PAUSE_SPREAD, _SPREAD_CASES = 0.5, 0.8, 3
"""Before any take shows otherwise, and how many cases that counts as."""


def order_in(timeline: Timeline, steps: Sequence[str]) -> list[int]:
    return [steps.index(segment.action) for segment in timeline.segments if segment.action in steps]


def fit_order_weights(folds: Sequence[Sequence[Timeline]], steps: Sequence[str]) -> Array:
    """Each fold's steps are predicted from the counts of the others."""
    terms, truth, size = [], [], len(steps)
    most = max(1, _MOST_TERMS // (len(USUAL_WEIGHTS) * (size + 1) * len(folds)))
    for fold in folds if folds[1:] else ():
        others = [timeline for other in folds if other is not fold for timeline in other]
        by_last, by_done = _order(others, steps, np.zeros(0)).terms()
        lasts, dones, nexts = (column[:most] for column in _choices(fold, steps))
        terms.append((by_last[:, lasts] + dones @ by_done).transpose(1, 2, 0))
        truth.append(nexts)
    if not truth:
        return np.array(USUAL_WEIGHTS)
    chosen = np.concatenate(truth)
    return fit_softmax(np.concatenate(terms), chosen, USUAL_WEIGHTS, np.array(_FIRMNESS), len(chosen))


def procedure_of(timelines: Sequence[Timeline], steps: Sequence[str], order_weights: Array) -> Procedure:
    size, numbers = len(steps), {step: number for number, step in enumerate(steps)}
    own: list[tuple[int, float]] = []
    pauses: list[tuple[int, float]] = []
    for timeline in timelines:
        last = size
        for step, run in groupby(timeline.segments, key=lambda segment: numbers.get(segment.action, size)):
            seconds = sum(segment.end - segment.start for segment in run)
            if step == size:
                pauses.append((last, seconds))
            else:
                own.append((last := step, seconds))
    (which, seconds), (after, paused) = (np.reshape(rows, (-1, 2)).T for rows in (own, pauses))
    which, after = which.astype(int), after.astype(int)
    lengths = _durations(which, seconds, size, _STEP_SPREAD, 0.3)
    counts = np.append(np.bincount(which, minlength=size), len(timelines))
    shares = np.append(np.bincount(which, seconds, size), paused.sum())
    # With no pause in any take, one that is seen all the same may last about half a step.
    waits = replace(
        lengths, medians=np.full(size + 1, np.median(seconds) / 2), spread=np.array(_PAUSE_SPREAD)
    )
    return Procedure(
        _order(timelines, steps, order_weights),
        lengths,
        _durations(after, paused, size + 1, _PAUSE_SPREAD, 2) if pauses else waits,
        (np.bincount(after, minlength=size + 1) + 3 * len(after) / (counts.sum() + 1)) / (counts + 3),
        shares / shares.sum(),
    )


def _choices(timelines: Sequence[Timeline], steps: Sequence[str]) -> tuple[Array, Array, Array]:
    """At each change of step: the last one, the mask of those that are done, and the next."""
    lasts, dones, nexts, size = [], [], [], len(steps)
    for order in (order_in(timeline, steps) for timeline in timelines):
        lasts += [size, *order]
        dones.append(np.logical_or.accumulate(np.array([size, *order])[:, None] == np.arange(size)))
        nexts += [*order, size]
    return np.array(lasts), np.concatenate(dones), np.array(nexts)


def _order(timelines: Sequence[Timeline], steps: Sequence[str], weights: Array) -> Order:
    (lasts, dones, nexts), size = _choices(timelines, steps), len(steps)
    follows, done_before = np.zeros((size + 1, size + 1), np.float32), np.zeros((size + 1, size), np.float32)
    np.add.at(follows, (lasts, nexts), 1)
    np.add.at(done_before, nexts, dones)
    return Order(follows, done_before, weights, np.array(_SURPRISE))


def _durations(which: Array, seconds: Array, size: int, spread: float, common: float) -> Durations:
    """Each median is drawn towards that of all, which counts as ``common`` cases."""
    logs, counts = np.log(seconds), np.bincount(which, minlength=size)
    sums = np.bincount(which, logs, size)
    squares = ((logs - (sums / counts.clip(1))[which]) ** 2).sum() + _SPREAD_CASES * spread**2
    variance = squares / (len(logs) - np.count_nonzero(counts) + _SPREAD_CASES)
    common *= min(1, variance / max(logs.var(), 1e-9))
    medians = np.exp((sums + common * logs.mean()) / (counts + common))
    return Durations(medians, np.array(np.sqrt(variance).clip(0.1, 1.2)))
