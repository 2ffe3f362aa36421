"""Fits the recogniser, and gives its logits on each training video as if it had not seen it (cross-fitting).

Several ridge regressions read different cues. Left-out videos say what each is worth (stacking). Their sum is
one linear function.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from kgaa.datasets.dataset import Timeline, folds_of, usual_step
from kgaa.knowledge.names import is_background
from kgaa.models.averages import Average
from kgaa.models.cues import Cues
from kgaa.models.evidence import Evidence, Sight, softmax
from kgaa.models.learnt import LearntRecogniser, Projected, looks
from kgaa.models.presence import CHANGE_SECONDS
from kgaa.pipeline.feature_files import finite
from kgaa.training.regression import fit_softmax
from kgaa.training.space import Sample, fit_space
from kgaa.training.truth import truth_at
from kgaa.types import Array, Features, Progress

_EXPERTS = {
    ("plain",): 0.05,
    ("adapted",): 0.3,
    ("likeness",): 0.2,
    ("adapted", "change", "drift", "energy"): 0.35,
    ("energy", "direction"): 0.1,
}
"""The cues that each regression reads, and its usual share."""
_NEXT_EXPERT = ("adapted", "change", "drift", "energy"), 0.006
_ANCHORS = 512
_SHRINKAGES = (0.0006, 0.006)
"""Each expert is fitted with both, as shares of one kind of cue's whole variance."""
_USUAL_SCALE, _FIRMNESS = 10.0, 0.15
_SPACE_ROWS, _FITTED_ROWS, _STACKED_TERMS = 5000, 40_000, 4_000_000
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
        return Evidence.of_rows(
            labels, self.ends, self.instants, softmax(self.logits), sights=self.sights, coming=self.coming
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
    classes: Array
    following: Array
    """Each row's next step, or -1."""
    folds: Array


def fit_recogniser(
    timelines: Sequence[Timeline],
    features_of: Callable[[Timeline], Features],
    labels: tuple[str, ...],
    same_scene: Callable[[], float],
    progress: Progress,
) -> FittedRecogniser:
    """Only a sample of the rows is ever in memory. ``same_scene`` gives the backbone's."""
    videos, sample = _survey(timelines, features_of, labels, progress)
    space, presence = fit_space(
        sample, np.array([not is_background(label) for label in labels]), same_scene()
    )
    step, length = usual_step(timelines), float(np.median([timeline.duration for timeline in timelines]))
    cues = Cues(round(2 * length, 3), round(max(2 * step, length / 10), 3))
    blank = LearntRecogniser(labels, space, presence, cues, np.zeros(0), np.zeros(0))
    total = sum(len(video.ends) for video in videos)

    @lru_cache(maxsize=None if total * space.basis.shape[1] < _KEPT_VALUES else 0)
    def rows(number: int) -> Projected:
        return blank.projected(features_of(timelines[number]))[0]

    def cues_in(number: int, causal: bool) -> Iterator[dict[str, Array]]:
        scene = None if causal else cues.scene(rows(number).components, rows(number).seconds)
        return (own for own, _ in blank.cues_of(rows(number), {}, scene))

    samples, picks = [], []
    for number, video in enumerate(videos):
        picks.append(_spread(len(video.ends), max(8, _FITTED_ROWS * len(video.ends) // total)))
        first = 0
        for own in cues_in(number, causal=False):
            wanted = picks[-1][(first <= picks[-1]) & (picks[-1] < first + len(own["plain"]))] - first
            samples.append({kind: cue[wanted].astype(np.float32) for kind, cue in own.items()})
            first += len(own["plain"])
        progress("recogniser", number + 1, 2 * len(videos))
    fitted = {kind: np.concatenate([sample.pop(kind) for sample in samples]) for kind in list(samples[0])}
    blank = replace(blank, anchors=looks(fitted)[_spread(len(fitted["plain"]), _ANCHORS)])
    chosen = (
        np.concatenate([column[pick] for column, pick in zip(columns, picks, strict=True)])
        for columns in zip(*videos, strict=True)
    )
    experts = _experts(blank, fitted, _Video(*chosen))
    del fitted

    def left_out(number: int, weights: Array) -> Array:
        """(rows, ..., classes) from (folds, ..., cues + 1, classes) ``weights``."""
        parts: list[Array] = []
        for own in cues_in(number, causal=True):
            table = blank.table(own).astype(np.float32)
            part = np.zeros((len(table), *weights.shape[1:-2], weights.shape[-1]), np.float32)
            places = videos[number].folds[sum(map(len, parts)) :][: len(table)]
            for fold in np.unique(places):
                part[places == fold] = np.moveaxis(table[places == fold] @ weights[fold], -2, 0)
            parts.append(part)
        return np.concatenate(parts)

    judged = _spread(len(videos), max(1, len(videos) * _FITTED_ROWS // total)).tolist()
    mix = _stack(
        ((left_out(n, experts[:, :-1]), rows(n), videos[n].classes) for n in judged),
        max(1, _STACKED_TERMS // (len(judged) * len(labels) * experts.shape[1])),
        step,
        sum(len(timelines[n].segments) for n in judged),
    )
    if len(timelines) == 1:  # one take's halves are too alike to say how sure to be of another
        mix *= min(1, _USUAL_SCALE / mix.sum())
    weights = np.concatenate(
        [np.tensordot(experts[:, :-1], mix, (1, 0)), experts[:, -1]], 2, dtype=np.float32
    )

    recognised, stride = {}, -(-total * len(labels) // _KEPT_VALUES)
    for number, (timeline, video) in enumerate(zip(timelines, videos, strict=True)):
        columns = (
            video.ends,
            video.instants,
            *np.split(left_out(number, weights), 2, axis=1),
            rows(number).sights,
            video.classes,
        )
        recognised[timeline.name] = Recognised(*(column[::-stride][::-1].copy() for column in columns))
        progress("recogniser", len(videos) + number + 1, 2 * len(videos))
    leads = np.concatenate([_leads(video) for video in recognised.values()])
    recogniser = replace(blank, weight=weights[-1])
    return FittedRecogniser(
        recogniser, recognised, max(float(np.median(leads)), 0.0), float(np.mean(leads > 0))
    )


def _survey(
    timelines: Sequence[Timeline],
    features_of: Callable[[Timeline], Features],
    labels: Sequence[str],
    progress: Progress,
) -> tuple[list[_Video], Sample]:
    """Each row's action and fold. A lone video's folds are the first and the second half of each step."""
    fold_of = {timeline.name: number for number, fold in enumerate(folds_of(timelines)) for timeline in fold}
    videos, samples = [], []
    for timeline in timelines:
        features, segments = features_of(timeline), timeline.segments
        values, instants = finite(features.values, timeline.features or timeline.file), features.middles
        places = np.searchsorted([segment.end for segment in segments[:-1]], instants)
        classes = np.array([labels.index(segment.action) for segment in segments])[places]
        folds = np.full(len(places), fold_of[timeline.name])
        if len(timelines) == 1:
            folds = (instants > np.array([(s.start + s.end) / 2 for s in segments])[places]).astype(int)
        numbers = {label: number for number, label in enumerate(labels)}
        following = np.array([numbers.get(step, -1) for step in truth_at(segments, instants).next])
        videos.append(_Video(features.times, instants, classes, following, folds))

        chosen = _spread(len(places), max(4, _SPACE_ROWS // len(timelines)))
        changes, average, seconds = [], None, np.diff(features.times, prepend=0)
        for first in range(0, len(values), 1024):
            part = values[first : first + 1024]
            average = Average.of(part, seconds[first : first + 1024], CHANGE_SECONDS, average)
            changes.append(np.linalg.norm(average.change(part), axis=1))
        sizes = np.concatenate(changes)
        sizes[0] = np.nan
        samples.append((values[chosen].astype(np.float32), sizes[chosen], classes[chosen], folds[chosen]))
        progress("features", len(videos), len(timelines))
    return videos, Sample(*map(np.concatenate, zip(*samples, strict=True)))


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _experts(recogniser: LearntRecogniser, cues: dict[str, Array], rows: _Video) -> Array:
    """(folds + 1, experts + 1, ...) weights for the recogniser's table: without each fold, and with all.

    The last expert is for the next step. A row counts by the root of its class's rarity, so that short steps
    are learnt too.
    """
    classes = len(recogniser.actions)
    cues |= {"likeness": recogniser.likeness(looks(cues)).astype(np.float32)}
    kinds = np.repeat([*cues, "bias"], [*(cue.shape[1] for cue in cues.values()), 1])
    mean = np.concatenate([cue.mean(axis=0) for cue in cues.values()])
    # Each kind is penalised by its own variance, and the kernel by its norm, as in Nystrom's method.
    penalty = np.diag(
        np.repeat(
            [*(cue.var(axis=0).sum() + 1e-6 for cue in cues.values()), 1e-3],
            [*(cue.shape[1] for cue in cues.values()), 1],
        )
    )
    kernel = recogniser.likeness(recogniser.anchors)
    penalty[np.ix_(*[kinds == "likeness"] * 2)] = 0.4 * (kernel + 0.02 * np.eye(len(kernel)))
    roots = (np.bincount(rows.classes)[rows.classes] ** -0.25).astype(np.float32)[:, None]

    def moments(chosen: Array) -> tuple[Array, Array]:
        table = np.hstack([cue[chosen] for cue in cues.values()]) - mean
        table = np.pad(table, ((0, 0), (0, 1)), constant_values=1) * roots[chosen]
        one_hot = np.eye(classes + 1, classes, dtype=np.float32)
        return table.T @ table, table.T @ (
            np.hstack([one_hot[rows.classes[chosen]], one_hot[rows.following[chosen]]]) * roots[chosen]
        )

    parts = [moments(rows.folds == fold) for fold in range(max(rows.folds.max(), 1) + 1)]
    whole, experts = (
        [np.sum(column, axis=0) for column in zip(*parts, strict=True)],
        [*product(_EXPERTS, _SHRINKAGES), _NEXT_EXPERT],
    )
    weights = np.zeros((len(parts) + 1, len(experts), len(kinds), classes), np.float32)
    for fold, own in enumerate([*parts, (0, 0)]):
        gram, targets = (total - part for total, part in zip(whole, own, strict=True))
        for number, (read, shrinkage) in enumerate(experts):
            chosen = np.isin(kinds, [*read, "bias"])
            square = (
                gram[np.ix_(chosen, chosen)]
                + shrinkage * max(gram[-1, -1], 1) * penalty[np.ix_(chosen, chosen)]
            )
            wanted = np.split(targets[chosen], 2, axis=1)[number == len(experts) - 1]
            weights[fold, number, chosen] = np.linalg.solve(square.astype(np.float32), wanted)
    weights[:, -1, -1] = 0  # how common a step is, the tracker knows
    weights[:, :, -1] -= mean @ weights[:, :, :-1]
    return weights


def _stack(videos: Iterator[tuple[Array, Projected, Array]], most: int, step: float, cases: int) -> Array:
    """The experts' weights, from their (rows, experts, classes) scores on left-out videos.

    The tracker averages over time, so they are judged after some of that. Mere smoothing earns nothing.
    """
    samples = []
    for scores, rows, classes in videos:
        flat, shown = scores.reshape(len(scores), -1), np.flatnonzero(rows.sights == Sight.TASK)
        averaged = Average.of(flat, rows.seconds, step / 12, None).after.reshape(scores.shape)
        chosen = shown[_spread(len(shown), most)]
        samples.append((scores[chosen].swapaxes(1, 2), averaged[chosen].swapaxes(1, 2), classes[chosen]))
    single, smooth, truth = map(np.concatenate, zip(*samples, strict=True))
    usual = np.repeat(list(_EXPERTS.values()), len(_SHRINKAGES)) * _USUAL_SCALE / len(_SHRINKAGES)
    mix = fit_softmax(smooth, truth, usual, _FIRMNESS, cases, positive=True)
    return mix * max(float(fit_softmax((single @ mix)[..., None], truth, [1], 1, cases)[0]), 0.1)


def _leads(video: Recognised) -> Array:
    true = video.classes[:, None] == np.arange(video.logits.shape[1])
    return video.logits[true] - np.where(true, video.logits.min(), video.logits).max(axis=1)
