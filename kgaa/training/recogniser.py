"""Fits the linear recogniser, and gives its out-of-fold logits on each training video (cross-fitting)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout

from kgaa.datasets.dataset import Timeline, groups_of
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.recognisers import LinearRecogniser, objects_of
from kgaa.pipeline.feature_files import finite
from kgaa.types import Array, Features, Progress

_FOLDS = 4
_SAMPLE_VALUES = 100_000_000
_SAMPLE_ROWS = 40_000
_KEPT_VALUES = 50_000_000
"""A data set with more logits than this keeps those of every second, third or later row."""
_STEPS, _BATCH, _DROPOUT = 400, 256, 0.3


class Recognised(NamedTuple):
    """One video's rows, by the fold's recogniser that did not see it."""

    recogniser: LinearRecogniser
    ends: Array
    logits: Array
    classes: Array


class FittedRecogniser(NamedTuple):
    recogniser: LinearRecogniser
    videos: dict[str, Recognised]
    margin: float
    """The true class's usual lead over the best of the others, in logits."""
    accuracy: float


def fit_recogniser(
    timelines: Sequence[Timeline],
    features_of: Callable[[Timeline], Features],
    labels: Sequence[str],
    graph: KnowledgeGraph,
    progress: Progress,
) -> FittedRecogniser:
    """Four classifiers each leave out a quarter of the videos and score those. Their mean is the recogniser.

    Only a sample of the rows is ever in memory.
    """
    groups = groups_of(timelines)
    folds = min(_FOLDS, len(groups))
    fold_of = {timeline.name: number % folds for number, group in enumerate(groups) for timeline in group}
    numbers = {label: number for number, label in enumerate(labels)}
    objects = objects_of(graph)
    recogniser_with = partial(LinearRecogniser, tuple(labels), objects)
    uses = np.logical_or(*graph.handled_by(labels))[:, : len(objects)]  # a graph's objects come first

    def rows(timeline: Timeline, features: Features, chosen: Array) -> tuple[Array, Array]:
        """Their values, and the action at the instant that each shows."""
        order = np.array([numbers[segment.action] for segment in timeline.segments])
        steps = np.searchsorted([segment.end for segment in timeline.segments[:-1]], features.middles[chosen])
        values = finite(features.values, timeline.features or timeline.file)
        return values[chosen].astype(np.float32), order[steps]

    samples, total = [], 0
    for done, timeline in enumerate(timelines, start=1):
        count, width = (features := features_of(timeline)).values.shape
        most, total = max(8, int(min(_SAMPLE_ROWS, _SAMPLE_VALUES / width) / len(timelines))), total + count
        values, classes = rows(
            timeline, features, np.linspace(0, count - 1, min(count, most)).round().astype(int)
        )
        used = uses[[numbers[segment.action] for segment in timeline.segments]].any(axis=0)
        fold = np.full(len(classes), fold_of[timeline.name])
        samples.append((values, classes, np.tile(used, (len(classes), 1)), fold))
        progress("features", done, len(timelines))
    columns = [torch.from_numpy(np.concatenate(column)) for column in zip(*samples, strict=True)]
    del samples
    weights, biases = _fit(*columns, folds=folds, classes=len(labels))

    videos, stride = {}, -(-total * biases.shape[1] // _KEPT_VALUES)
    for done, timeline in enumerate(timelines, start=1):
        features, fold_number = features_of(timeline), fold_of[timeline.name]
        kept = np.arange(len(features.times))[::-stride][::-1]
        (values, classes), own = (
            rows(timeline, features, kept),
            recogniser_with(weights[fold_number], biases[fold_number]),
        )
        videos[timeline.name] = Recognised(own, features.times[kept], own.logits(values), classes)
        progress("recogniser", done, len(timelines))
    leads = np.concatenate([_leads(video, len(labels)) for video in videos.values()])
    recogniser = recogniser_with(weights.mean(axis=0), biases.mean(axis=0))
    return FittedRecogniser(recogniser, videos, max(float(np.median(leads)), 0.0), float(np.mean(leads > 0)))


def _leads(video: Recognised, classes: int) -> Array:
    true = video.classes[:, None] == np.arange(classes)
    logits = video.logits[:, :classes]
    return logits[true] - np.where(true, logits.min(), logits).max(axis=1)


def _fit(
    values: torch.Tensor,
    truth: torch.Tensor,
    used: torch.Tensor,
    left_out: torch.Tensor,
    *,
    folds: int,
    classes: int,
) -> tuple[Array, Array]:
    """Every fold's logistic regression at once: (folds, D, outputs) weights and (folds, outputs) biases."""
    variance, mean = torch.var_mean(values, 0, correction=0)
    spread = (variance + variance.mean() + 1e-12).div(2).sqrt()  # a value that hardly varies is not blown up
    weight = torch.zeros(folds, len(mean), classes + used.shape[1], requires_grad=True)
    bias = torch.zeros(folds, 1, weight.shape[2], requires_grad=True)
    rates = [{"params": [weight], "lr": 0.05 / len(mean) ** 0.5}, {"params": [bias], "lr": 0.02}]
    optimiser = torch.optim.AdamW(rates, weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for _ in range(_STEPS):
        chosen = torch.randint(len(values), (_BATCH,))
        logits = dropout((values[chosen] - mean) / spread, _DROPOUT) @ weight + bias
        wrong = cross_entropy(logits[..., :classes].mT, truth[chosen].expand(folds, -1), reduction="none")
        wanted = used[chosen].float().expand(folds, -1, -1)
        wrong += binary_cross_entropy_with_logits(logits[..., classes:], wanted, reduction="none").sum(2)
        optimiser.zero_grad()
        (wrong * (left_out[chosen] != torch.arange(folds)[:, None])).mean().backward()
        optimiser.step()
        schedule.step()
    scaled = weight.detach() / spread[:, None]
    return scaled.numpy(), (bias.detach()[:, 0] - mean @ scaled).numpy()
