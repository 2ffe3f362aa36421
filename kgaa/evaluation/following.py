"""Scores how a model follows whole test videos: live, as ``watch`` would, and as ``segment`` would."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kgaa.datasets.dataset import Spellings, Timeline
from kgaa.datasets.footage import Footage
from kgaa.evaluation.metrics import binned, calibration_error, edit_score, matches
from kgaa.knowledge.names import fold, is_background
from kgaa.models.model import Model
from kgaa.models.smoothing import segmented
from kgaa.pipeline.clips import LiveClip, played
from kgaa.pipeline.forecast import Horizon, forecast
from kgaa.results import Following
from kgaa.training.truth import NONE, Truth, by_the_clock, truth_at
from kgaa.types import Alert, Array, Segment

_INSTANTS, _FORECASTS = 2000, 40
"""The most at which a video is judged, and the most at which the network is run for the time left."""
_NO_RANGE = (np.nan,) * 3


class Said(NamedTuple):
    """At each instant."""

    seconds: Array
    """The time that it stands for."""
    now: Array
    now_probability: Array
    next: Array
    next_probability: Array
    waits: Array
    remaining: Array
    blind_now: Array
    blind_next: Array
    segmented: Array


class Followed(NamedTuple):
    video: str
    said: Said
    truth: Truth
    true_steps: list[Segment]
    steps: list[Segment]
    alerts: tuple[Alert, ...]


def follow(model: Model, footage: Footage, timeline: Timeline, spellings: Spellings) -> Followed:
    assert model.recogniser is not None
    features = footage.features(timeline)
    stride = -(-len(features.times) // _INSTANTS)
    clip = LiveClip(model, (lambda until: footage.detections(timeline, until)) if timeline.video else None)
    counts, rows = np.arange(stride, len(features.times) + 1, stride), []
    alerts: dict[tuple[int, str], Alert] = {}
    # A row that looks ahead is not known until later, so the answer that it leads to counts from then.
    times = features.times[counts - 1] + features.recipe.lookahead
    for number, until in enumerate(played(clip, features, counts, timeline.file)):
        situation, remaining = model.tracker.situation(clip.track, until), None
        coming = situation.next
        if number % -(-len(counts) // _FORECASTS) == 0 or not model.checkpoint.outlook["rollouts"]:
            answer = forecast(clip.observe(until), model, Horizon())
            coming, remaining = answer.next, answer.remaining
        now = (situation.now.action, situation.now.probability) if situation.now else (NONE, np.nan)
        first = (
            (coming[0].action, coming[0].probability, coming[0].starts_in)
            if coming
            else (NONE, np.nan, _NO_RANGE)
        )
        rows.append((*now, *first, remaining or _NO_RANGE))
        alerts |= {(situation.run, alert.action): alert for alert in situation.alerts}

    def spelt(actions: Iterable[str]) -> Array:
        return np.array([spellings.known.get(fold(action), action) for action in actions], object)

    found, _ = segmented(model.tracker, model.recogniser.whole(features))
    steps: list[Segment] = [replace(step, action=spelt([step.action])[0]) for step in found]
    labelled = np.full(len(times), NONE, object)
    for step in steps:
        labelled[(step.start < times) & (times <= step.end)] = step.action
    now_actions, now_chances, next_actions, *rest = map(np.array, zip(*rows, strict=True))
    blind = map(spelt, by_the_clock(model.tracker, times))
    columns = [np.diff(times, prepend=0), spelt(now_actions), now_chances, spelt(next_actions), *rest, *blind]
    said = Said._make([*columns, labelled])
    true_steps = [segment for segment in timeline.segments if not is_background(segment.action)]
    return Followed(
        timeline.name, said, truth_at(timeline.segments, times), true_steps, steps, tuple(alerts.values())
    )


def summary(videos: Sequence[Followed]) -> Following:
    """The time of all the videos is pooled. The edit score is a mean over videos."""
    said = Said(*map(np.concatenate, zip(*(video.said for video in videos), strict=True)))
    truth = Truth(*map(np.concatenate, zip(*(video.truth for video in videos), strict=True)))
    always, goes_on = np.ones(len(said.now), bool), truth.next != NONE

    def percent(right: Array, counted: Array) -> float | None:
        return (
            round(100 * float(np.average(right[counted], weights=said.seconds[counted])), 2)
            if counted.any()
            else None
        )

    def error(probability: Array, right: Array) -> float | None:
        given = np.isfinite(probability)
        return round(calibration_error(binned(probability[given], right[given])), 4) if given.any() else None

    def held(ranges: Array, true: Array) -> float | None:
        return percent((ranges[:, 0] <= true) & (true <= ranges[:, 2]), np.isfinite(ranges[:, 0] + true))

    hits = sum(matches(video.true_steps, video.steps) for video in videos)
    figures = {
        "now": percent(said.now == truth.now, always),
        "next": percent(said.next == truth.next, goes_on),
        "blind_now": percent(said.blind_now == truth.now, always),
        "blind_next": percent(said.blind_next == truth.next, goes_on),
        "now_calibration_error": error(said.now_probability, said.now == truth.now),
        "next_calibration_error": error(said.next_probability, said.next == truth.next),
        "next_in_range": held(said.waits, truth.waits),
        "remaining_in_range": held(said.remaining, truth.remaining),
        "segment_accuracy": percent(said.segmented == truth.now, always),
        "segment_edit": round(100 * float(np.mean([edit_score(v.true_steps, v.steps) for v in videos])), 2),
        "segment_f1": round(200 * hits / max(sum(len(v.true_steps) + len(v.steps) for v in videos), 1), 2),
    }
    actions = [*(action for action in dict.fromkeys([*truth.now, *said.now]) if action != NONE), NONE]
    confusion = np.zeros((len(actions),) * 2)
    np.add.at(
        confusion, tuple(list(map(actions.index, each)) for each in (truth.now, said.now)), said.seconds
    )
    table = tuple(map(tuple, confusion.round(3).tolist()))
    return Following(figures, (*actions[:-1], "idle"), table, {video.video: video.alerts for video in videos})
