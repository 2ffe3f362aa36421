"""The standard protocol (Abu Farha et al. 2018): which frames are scored, and how."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from kgaa.types import Array, Segment

BETAS = (0.1, 0.2, 0.3, 0.5)

_CONFIDENCE_BINS = 10


def observed_frames(frames: int, alpha: float) -> int:
    return int(alpha * frames)


def forecast_frames(frames: int) -> int:
    """One forecast of this length serves every beta."""
    return int(0.5 * frames)


class Answer(NamedTuple):
    """A forecast for one video: an action for each future frame, and perhaps the confidence in it."""

    actions: Array
    confidence: Array | None = None


def measure(
    truths: Sequence[Array], answers: Sequence[Answer], alpha: float, beta: float
) -> dict[str, float]:
    """The metrics on one split's videos, from each video's true action in every frame. Shares are in %."""
    total: Counter[str] = Counter()
    right: Counter[str] = Counter()
    edits, nexts, counts = [], [], []
    for whole, answer in zip(truths, answers, strict=True):
        seen = observed_frames(len(whole), alpha)
        truth = whole[seen : min(int((alpha + beta) * len(whole)), seen + forecast_frames(len(whole)))]
        forecast = answer.actions[: len(truth)]
        total.update(truth.tolist())
        right.update(truth[forecast == truth].tolist())

        orders = [[action for action, _ in groupby(frames.tolist())] for frames in (truth, forecast)]
        edits.append(Levenshtein.distance(*orders))
        counts.append(list(map(len, orders)))
        true_next, our_next = (next((a for a in order if a != whole[seen - 1]), None) for order in orders)
        if true_next is not None:
            nexts.append(our_next == true_next)

    figures = {"edit": float(np.mean(edits))}
    figures["true_steps"], figures["steps"] = np.mean(counts, axis=0).tolist()
    if total:
        figures["moc"] = 100 * float(np.mean([right[action] / count for action, count in total.items()]))
        figures["accuracy"] = 100 * right.total() / total.total()
    if nexts:
        figures["next_action"] = 100 * float(np.mean(nexts))
    return figures


def calibration_bins(truth: Array, answer: Answer, alpha: float) -> Array:
    assert answer.confidence is not None
    future = truth[observed_frames(len(truth), alpha) :][: len(answer.actions)]
    return binned(answer.confidence[: len(future)], answer.actions[: len(future)] == future)


def binned(confidence: Array, right: Array) -> Array:
    """For each tenth of confidence, how many answers have it, and by how much in all it is too high."""
    bins = (confidence * _CONFIDENCE_BINS).astype(int).clip(max=_CONFIDENCE_BINS - 1)
    return np.stack([np.bincount(bins, weights, _CONFIDENCE_BINS) for weights in (None, confidence - right)])


def calibration_error(bins: Array) -> float:
    """The expected gap between confidence and being right, from a sum of ``binned`` answers."""
    return float(np.abs(bins[1]).sum() / max(bins[0].sum(), 1))


def edit_score(truth: Sequence[Segment], steps: Sequence[Segment]) -> float:
    """Lea et al. 2017: 1 less the normalised edit distance between the two orders."""
    return Levenshtein.normalized_similarity(*([step.action for step in each] for each in (truth, steps)))


def matches(truth: Sequence[Segment], steps: Sequence[Segment], least: float = 0.5) -> int:
    """Lea et al. 2017: the true steps that one of the same action overlaps by ``least`` of their union."""

    def overlap(true: Segment, step: Segment) -> float:
        shared = min(true.end, step.end) - max(true.start, step.start)
        return (true.action == step.action) * shared / (max(true.end, step.end) - min(true.start, step.start))

    best = ((max(truth, key=lambda true: overlap(true, step)), step) for step in steps if truth)
    return len({true for true, step in best if overlap(true, step) >= least})
