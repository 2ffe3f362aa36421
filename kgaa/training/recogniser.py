"""Fits the recogniser, and scores each training video as if it had not seen it (cross-fitting)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kgaa.datasets.dataset import Timeline, folds_of, usual_step
from kgaa.knowledge.names import is_background
from kgaa.models.averages import Average
from kgaa.models.cues import Cues
from kgaa.models.evidence import Evidence, softmax
from kgaa.models.learnt import LearntRecogniser, Projected, looks
from kgaa.models.presence import CHANGE_SECONDS
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.feature_files import finite
from kgaa.training.experts import USUAL_SCALE, Judged, Targets, fit_experts, stack
from kgaa.training.space import Sample, fit_space
from kgaa.training.truth import truth_at
from kgaa.types import Array, Features, Progress

_ANCHORS = 512
_SPACE_ROWS, _FITTED_ROWS, _STACKED_SCORES = 5000, 40_000, 300_000
_SHUFFLED_STEPS, _MOST_SHUFFLES = 200, 8
"""Videos are shuffled often enough to give this many steps."""
_KEPT_VALUES = 50_000_000
"""A data set with more logits than this keeps those of every second, third or later row."""


class Recognised(NamedTuple):
    """One video's rows, by the recogniser of the folds that did not see it."""

    ends: Array
    instants: Array
    logits: Array
    coming: Array
    sights: Array
    classes: Array

    def evidence(self, labels: tuple[str, ...]) -> Evidence:
        scores = softmax(self.logits)
        return Evidence.of_rows(
            labels, self.ends, self.instants, scores, sights=self.sights, coming=self.coming
        )


class FittedRecogniser(NamedTuple):
    recogniser: LearntRecogniser
    videos: dict[str, Recognised]
    margin: float
    """The true class's usual lead over the best of the others, in logits."""
    accuracy: float


class _Video(NamedTuple):
    ends: Array
    instants: Array
    targets: Targets


class _Take(NamedTuple):
    """A video's rows, in its own order or in another."""

    rows: Projected
    targets: Targets


def fit_recogniser(
    timelines: Sequence[Timeline],
    features_of: Callable[[Timeline], Features],
    labels: tuple[str, ...],
    backbone: Callable[[], type[Backbone]],
    progress: Progress,
) -> FittedRecogniser:
    """Only a sample of the rows is ever in memory. ``backbone`` is asked once features have been read."""
    videos, sample = _survey(timelines, features_of, labels, progress)
    space, presence = fit_space(sample, np.array([not is_background(label) for label in labels]), backbone())
    step, length = usual_step(timelines), float(np.median([timeline.duration for timeline in timelines]))
    cues = Cues(round(2 * length, 3), round(max(2 * step, length / 10), 3), space.examples.shape[1])
    blank = LearntRecogniser(labels, space, presence, cues, np.zeros(0), np.zeros(0))
    total, steps = sum(len(video.ends) for video in videos), sum(len(each.segments) for each in timelines)
    shuffles = min(-(-_SHUFFLED_STEPS // steps), _MOST_SHUFFLES)

    @lru_cache(maxsize=None if total * space.basis.shape[1] < _KEPT_VALUES else 0)
    def own(number: int) -> _Take:
        return _Take(blank.projected(features_of(timelines[number]))[0], videos[number].targets)

    def takes(number: int) -> Iterator[_Take]:
        yield (take := own(number))
        yield from _shuffled(take, shuffles, np.random.default_rng(number))

    samples = []
    for number, video in enumerate(videos):
        most = max(8, _FITTED_ROWS * len(video.ends) // (total * (1 + shuffles)))
        samples += [_sampled(blank, take, _spread(len(video.ends), most)) for take in takes(number)]
        progress("recogniser", number + 1, 2 * len(videos))
    tables, targets = zip(*samples, strict=True)
    fitted = {kind: np.concatenate([table.pop(kind) for table in tables]) for kind in list(tables[0])}
    blank = replace(blank, anchors=looks(fitted)[_spread(len(fitted["plain"]), _ANCHORS)])
    experts = fit_experts(blank, fitted, Targets(*map(np.concatenate, zip(*targets, strict=True))))
    del fitted

    judges = _spread(len(videos), max(1, len(videos) * _FITTED_ROWS // total)).tolist()
    most = max(1, _STACKED_SCORES // (2 * len(judges) * len(labels)))
    judged = (_judged(blank, take, experts[:, :-1], step, most) for n in judges for take in takes(n))
    mix = stack(judged, sum(len(timelines[number].segments) for number in judges))
    if len(timelines) == 1:  # one take's halves are too alike to say how sure to be of another
        mix *= min(1, USUAL_SCALE / (mix.sum() + 1e-9))
    weights = np.concatenate(
        [np.tensordot(experts[:, :-1], mix, (1, 0)), experts[:, -1]], 2, dtype=np.float32
    )

    recognised, stride = {}, -(-total * len(labels) // _KEPT_VALUES)
    for number, (timeline, video) in enumerate(zip(timelines, videos, strict=True)):
        logits = np.split(_left_out(blank, take := own(number), weights), 2, axis=1)
        columns = video.ends, video.instants, *logits, take.rows.sights, take.targets.classes
        recognised[timeline.name] = Recognised(*(column[::-stride][::-1].copy() for column in columns))
        progress("recogniser", len(videos) + number + 1, 2 * len(videos))
    leads = np.concatenate([_leads(video) for video in recognised.values()])
    margin, accuracy = max(float(np.median(leads)), 0.0), float(np.mean(leads > 0))
    return FittedRecogniser(replace(blank, weight=weights[-1]), recognised, margin, accuracy)


def _survey(
    timelines: Sequence[Timeline],
    features_of: Callable[[Timeline], Features],
    labels: Sequence[str],
    progress: Progress,
) -> tuple[list[_Video], Sample]:
    """Each row's action and fold. A lone video's folds are the first and the second half of each step."""
    fold_of = {timeline.name: number for number, fold in enumerate(folds_of(timelines)) for timeline in fold}
    numbers, videos, samples = {label: number for number, label in enumerate(labels)}, [], []
    for timeline in timelines:
        features, segments = features_of(timeline), timeline.segments
        values, instants = finite(features.values, timeline.features or timeline.file), features.middles
        places = np.searchsorted([segment.end for segment in segments[:-1]], instants)
        classes = np.array([numbers[segment.action] for segment in segments])[places]
        folds = np.full(len(places), fold_of[timeline.name])
        if len(timelines) == 1:
            folds = (instants > np.array([(s.start + s.end) / 2 for s in segments])[places]).astype(int)
        following = np.array([numbers.get(step, -1) for step in truth_at(segments, instants).next])
        videos.append(
            _Video(features.times, instants, Targets(classes, following, folds, np.ones(len(folds))))
        )

        changes, average, seconds = [], None, np.diff(features.times, prepend=0)
        for first in range(0, len(values), 1024):
            part = values[first : first + 1024]
            average = Average.of(part, seconds[first : first + 1024], CHANGE_SECONDS, average)
            changes.append(np.linalg.norm(average.change(part), axis=1))
        sizes, chosen = np.concatenate(changes), _spread(len(places), max(4, _SPACE_ROWS // len(timelines)))
        sizes[0] = np.nan
        samples.append((values[chosen].astype(np.float32), sizes[chosen], classes[chosen], folds[chosen]))
        progress("features", len(videos), len(timelines))
    return videos, Sample(*map(np.concatenate, zip(*samples, strict=True)))


def _shuffled(take: _Take, count: int, rng: np.random.Generator) -> Iterator[_Take]:
    """With its steps in other orders, or cues from the past would teach the usual order and not the picture.

    Together they count as much as the video, or less if their joins jump further than its own.
    """
    classes, components = take.targets.classes, take.rows.components
    steps = np.split(np.arange(len(classes)), np.flatnonzero(np.diff(classes)) + 1)
    firsts, lasts = (components[[step[end] for step in steps]] for end in (0, -1))
    if len(steps) < 2:
        return
    natural, spliced = (
        np.square(lasts[:-1] - later).sum() + 1e-12
        for later in (firsts[1:], firsts[rng.permutation(len(steps))[1:]])
    )
    weights = np.full(len(classes), min(1, natural / spliced) ** 2 / count)
    for _ in range(count):
        order = np.concatenate([steps[number] for number in rng.permutation(len(steps))])
        rows, targets = ([column[order] for column in columns] for columns in take)
        yield _Take(Projected(*rows), Targets(*targets)._replace(weights=weights))


def _sampled(recogniser: LearntRecogniser, take: _Take, chosen: Array) -> tuple[dict[str, Array], Targets]:
    """Some rows' cues, given the whole video's scene."""
    scene, parts, first = recogniser.cues.scene(take.rows.components, take.rows.seconds), [], 0
    for cues, _ in recogniser.cues_of(take.rows, {}, scene):
        last = first + len(cues["plain"])
        wanted, first = chosen[(first <= chosen) & (chosen < last)] - first, last
        parts.append({kind: cue[wanted].astype(np.float32) for kind, cue in cues.items()})
    table = {kind: np.concatenate([part[kind] for part in parts]) for kind in parts[0]}
    return table, Targets(*(column[chosen] for column in take.targets))


def _left_out(recogniser: LearntRecogniser, take: _Take, weights: Array) -> Array:
    """(rows, ..., outputs) live, from (folds, ..., table's width, outputs) ``weights``."""
    scores, first = np.zeros((len(take.rows.seconds), *weights.shape[1:-2], weights.shape[-1]), np.float32), 0
    for cues, _ in recogniser.cues_of(take.rows, {}):
        table = recogniser.table(cues).astype(np.float32)
        folds = take.targets.folds[first : first + len(table)]
        for fold in np.unique(folds):
            chosen = np.flatnonzero(folds == fold)
            scores[first + chosen] = np.moveaxis(table[chosen] @ weights[fold], -2, 0)
        first += len(table)
    return scores


def _judged(recogniser: LearntRecogniser, take: _Take, experts: Array, step: float, most: int) -> Judged:
    scores, shown = _left_out(recogniser, take, experts).swapaxes(1, 2), np.flatnonzero(take.rows.seconds)
    averaged = Average.of(scores.reshape(len(scores), -1), take.rows.seconds, step / 12, None).after
    chosen = shown[_spread(len(shown), int(np.ceil(min(most, len(shown)) * take.targets.weights[0])))]
    return Judged(scores[chosen], averaged.reshape(scores.shape)[chosen], take.targets.classes[chosen])


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _leads(video: Recognised) -> Array:
    true = video.classes[:, None] == np.arange(video.logits.shape[1])
    return video.logits[true] - np.where(true, video.logits.min(), video.logits).max(axis=1)
