"""Fits the tracker. Each training video is followed as if it were new, to calibrate it and to judge it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kgaa.datasets.dataset import Timeline, folds_of, usual_step
from kgaa.errors import DataError
from kgaa.models.beam import BeamSettings
from kgaa.models.smoothing import smoothed
from kgaa.models.tracker import (
    LEVELS,
    Belief,
    Track,
    Tracker,
    TrackerSettings,
    calibration_terms,
    steps_among,
)
from kgaa.training.alerts import Followed, mined_rules, reliable_rules
from kgaa.training.procedure import fit_order_weights, procedure_of
from kgaa.training.recogniser import FittedRecogniser, Recognised
from kgaa.training.regression import fit_softmax
from kgaa.training.truth import NONE, Truth, by_the_clock, truth_at
from kgaa.types import Array, Progress

_TICKS_A_STEP, _LONGEST_TICK = 20, 0.5
_WRONG_LOOKS, _LEAST_LOOKS, _MOST_OF_A_ROW = 3.5, 7, 0.8
"""A usual step's rows count as so many independent looks that this many are wrong, within these limits."""
_LEAST_CHANCE = 0.01
"""Times the share of rows that are wrong."""
_RESTART_POWER = 12
"""The recogniser's accuracy to this power is the trust in a new run."""
_LONE_TAKE_ACCURACY = 0.85
_MOST_TICKS = 15_000
_NOW_FIRMNESS, _NEXT_FIRMNESS = (20, 20, 10), (20, 1, 5)
_WAIT_CASES = 20
"""With this many left-out steps, half of the correction of the ranges counts."""
_LEAST_CONFUSION, _MOST_CONFUSIONS = 0.15, 5


class _LeftOut(NamedTuple):
    beliefs: Belief
    """With a row for each instant."""
    smoothed: Array
    truth: Truth
    blind: tuple[Array, Array]
    followed: Followed


def fit_tracker(
    timelines: Sequence[Timeline],
    labels: tuple[str, ...],
    fitted: FittedRecogniser | None,
    row_rate: float | None,
    progress: Progress,
) -> tuple[Tracker, dict[str, Any]]:
    """The tracker, and the verdict on it."""
    if not (steps := steps_among(labels)):
        raise DataError(f"{timelines[0].file}: all its time is idle; label the steps")
    folds, step = folds_of(timelines), usual_step(timelines)
    accuracy = min(fitted.accuracy, 0.99 if folds[1:] else _LONE_TAKE_ACCURACY) if fitted else 0.99
    tick = min(_LONGEST_TICK, step / _TICKS_A_STEP)
    looks = max(_WRONG_LOOKS / (1 - accuracy), _LEAST_LOOKS) / step
    looks = min(looks, max(_MOST_OF_A_ROW, accuracy) * min(row_rate or np.inf, 1 / tick))
    least_chance = round(_LEAST_CHANCE * min(1 - accuracy, 0.3), 6)
    weights, settings = (
        fit_order_weights(folds, steps),
        TrackerSettings(round(tick, 6), round(looks, 6), least_chance),
    )
    search = BeamSettings(restart=round(accuracy**_RESTART_POWER, 6))
    tracker = Tracker(labels, procedure_of(timelines, steps, weights), settings, search)
    rules = mined_rules(timelines, tracker, accuracy)
    if fitted is None or len(folds) < 2:
        tracker = replace(tracker, rules=rules if len(folds) > 1 else None)
        return tracker, {"videos": 0} | _alerting(tracker, rules.needs)

    ticks = sum(min(len(fitted.videos[t.name].ends), t.duration / tick) for t in timelines)
    chosen = [fold[:: int(ticks // _MOST_TICKS) + 1] for fold in folds]
    videos: list[_LeftOut] = []
    for fold, some in zip(folds, chosen, strict=True):
        others = [timeline for other in folds if other is not fold for timeline in other]
        own = Tracker(labels, procedure_of(others, steps, weights), settings, search, rules)
        for timeline in some:
            videos.append(_follow(own, timeline, fitted.videos[timeline.name]))
            progress("tracker", len(videos), sum(map(len, chosen)))
    tracker = _calibrated(tracker, videos, sum(len(video.followed.truth) for video in videos))
    tracker = replace(tracker, rules=reliable_rules(rules, [video.followed for video in videos], steps))
    return tracker, _verdict(tracker, videos) | _alerting(tracker, rules.needs)


def only_guessing(tracker: Tracker) -> Tracker:
    """For steps that are told by their objects, which is too unsure for an alert, an end or a new run."""
    settings, search = replace(tracker.settings, over=2.0), replace(tracker.search, restart=0.0)
    return replace(tracker, settings=settings, search=search, rules=None)


def _follow(tracker: Tracker, timeline: Timeline, rows: Recognised) -> _LeftOut:
    beliefs, times = [], []
    alerted: set[int] = set()

    def noted(track: Track) -> Track:
        beliefs.append(tracker.belief(track, track.time))
        times.append(track.time)
        alerted.update(track.alerts)
        return track

    whole = smoothed(map(noted, tracker.tracks(tracker.start, rows.evidence(tracker.labels))))
    instants, columns = np.array(times), Belief(*map(np.array, zip(*beliefs, strict=True)))
    truth = truth_at(timeline.segments, instants)
    followed = Followed(
        timeline.segments,
        _numbers(truth.now, tracker),
        columns.now.argmax(axis=1),
        columns.row.argmax(axis=1),
        alerted,
    )
    return _LeftOut(columns, whole, truth, by_the_clock(tracker, instants), followed)


def _numbers(actions: Array, tracker: Tracker) -> Array:
    return np.array(list(map([*tracker.steps, NONE].index, actions)))


def _joined(videos: Sequence[_LeftOut]) -> tuple[Belief, Truth]:
    beliefs, truths = [video.beliefs for video in videos], [video.truth for video in videos]
    return Belief(*map(np.concatenate, zip(*beliefs, strict=True))), Truth(
        *map(np.concatenate, zip(*truths, strict=True))
    )


def _calibrated(tracker: Tracker, videos: Sequence[_LeftOut], cases: int) -> Tracker:
    (beliefs, truth), settings = _joined(videos), tracker.settings
    now, following = _numbers(truth.now, tracker), _numbers(truth.next, tracker)
    some = slice(None, None, 1 + beliefs.now.size // 500_000)

    def fit(chances: Array, usual: Sequence[float]) -> list[float]:
        seen = np.flatnonzero(chances[:, :-1].any(axis=1))[some]
        terms = calibration_terms(chances[seen], np.log(beliefs.row[seen]))
        return fit_softmax(terms, now[seen], usual, np.array(_NOW_FIRMNESS), cases).round(4).tolist()

    terms = calibration_terms(beliefs.following[some], beliefs.coming[some])
    next_weights = fit_softmax(terms, following[some], settings.following, np.array(_NEXT_FIRMNESS), cases)
    # Conformal correction: each quantile is scaled until it has its share of the true waits below it.
    known, waits = np.isfinite(truth.waits), np.ones(len(LEVELS))
    if known.any():
        ratios = (truth.waits[known, None] + settings.tick) / (beliefs.waits[known] + settings.tick)
        waits = np.quantile(ratios, LEVELS, axis=0).diagonal() ** (cases / (cases + _WAIT_CASES))
    return tracker.with_settings(
        now=fit(beliefs.now, settings.now),
        smoothed=fit(np.concatenate([video.smoothed for video in videos]), settings.smoothed),
        following=next_weights.round(4).tolist(),
        waits=waits.round(4).tolist(),
    )


def _verdict(tracker: Tracker, videos: Sequence[_LeftOut]) -> dict[str, Any]:
    """Shares of the time that were right, and the steps that were most often taken for another."""
    (beliefs, truth), names = _joined(videos), np.array([*tracker.steps, NONE], object)
    current = tracker.calibrated(beliefs.now, beliefs.row, tracker.settings.now).argmax(axis=1)
    scores = calibration_terms(beliefs.following, beliefs.coming) @ tracker.settings.following
    following = np.where(np.arange(len(names)) == current[:, None], -np.inf, scores)[:, :-1].argmax(axis=1)
    blind_now, blind_next = map(np.concatenate, zip(*(video.blind for video in videos), strict=True))

    def right(said: Array, true: Array, counted: Array) -> float | None:
        return round(float(np.mean((said == true)[counted])), 4) if counted.any() else None

    always, goes_on, times = np.ones(len(current), bool), truth.next != NONE, Counter(truth.now)
    mistakes = Counter(
        pair for pair in zip(truth.now, names[current], strict=True) if pair[0] not in (NONE, pair[1])
    )
    shares = sorted(((count / times[pair[0]], *pair) for pair, count in mistakes.items()), reverse=True)
    return {
        "videos": len(videos),
        "now": right(names[current], truth.now, always),
        "next": right(names[following], truth.next, goes_on),
        "blind_now": right(blind_now, truth.now, always),
        "blind_next": right(blind_next, truth.next, goes_on),
        "confusions": [
            {"action": true, "taken_for": said or None, "share": round(share, 3)}
            for share, true, said in shares[:_MOST_CONFUSIONS]
            if share >= _LEAST_CONFUSION
        ],
    }


def _alerting(tracker: Tracker, wanted: Array) -> dict[str, list[str]]:
    """The steps that every take had: those that can raise an alert, and those that are seen too poorly."""
    watched = tracker.rules.needs.any(axis=0) if tracker.rules else np.zeros(len(tracker.steps), bool)
    names = np.array(tracker.steps, object)
    return {
        "alerts_on": names[watched].tolist(),
        "no_alerts_on": names[wanted.any(axis=0) & ~watched].tolist(),
    }
