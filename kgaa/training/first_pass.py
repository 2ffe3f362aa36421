"""Trains the first pass, and gives its scores on each training video as if it had not seen that video."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.recogniser import Recogniser
from kgaa.pipeline.sources import finite
from kgaa.training.data.dataset import Timeline, groups_of
from kgaa.types import Array, Features, Progress

_FOLDS = 4
_SAMPLE_VALUES = 100_000_000
_SAMPLE_ROWS = 40_000
_KEPT_RATE = 3.0
_STEPS, _BATCH, _DROPOUT = 400, 256, 0.3


class Recognised(NamedTuple):
    """A few rows a second of one video."""

    middles: Array
    logits: Array
    classes: Array


class FirstPass(NamedTuple):
    recogniser: Recogniser
    videos: dict[str, Recognised]
    margin: float
    """The true class's usual lead over the best of the others, in logits."""
    accuracy: float


def train_first_pass(
    timelines: Sequence[Timeline],
    features_of: Callable[[Timeline], Features],
    labels: Sequence[str],
    graph: KnowledgeGraph,
    progress: Progress,
) -> FirstPass:
    """Four classifiers each leave out a quarter of the videos and score those. Their mean is the recogniser.

    Only a sample of the rows is ever in memory.
    """
    groups = groups_of(timelines)
    folds = min(_FOLDS, len(groups))
    fold_of = {timeline.name: number % folds for number, group in enumerate(groups) for timeline in group}
    numbers = {label: number for number, label in enumerate(labels)}
    objects = len(graph.of_kind("object"))
    uses = np.logical_or(*graph.handled_by(labels))[:, :objects]  # a graph's objects come first

    def rows(timeline: Timeline, most: Callable[[int], float]) -> tuple[Array, Array, Array]:
        features = features_of(timeline)
        count = len(features.times)
        chosen = (
            np.linspace(0, count - 1, min(count, max(8, int(most(features.values.shape[1])))))
            .round()
            .astype(int)
        )
        window = features.recipe.window or features.times[0]
        middles = (features.times[chosen] + (features.times[chosen] - window).clip(0)) / 2
        order = np.array([numbers[segment.action] for segment in timeline.segments])
        classes = order[np.searchsorted([segment.end for segment in timeline.segments[:-1]], middles)]
        source = timeline.features or timeline.file
        return middles, finite(features.values, source)[chosen].astype(np.float32), classes

    samples = []
    for done, timeline in enumerate(timelines, start=1):
        _, values, classes = rows(
            timeline, lambda width: min(_SAMPLE_ROWS, _SAMPLE_VALUES / width) / len(timelines)
        )
        used = uses[[numbers[segment.action] for segment in timeline.segments]].any(axis=0)
        fold = np.full(len(classes), fold_of[timeline.name])
        samples.append((values, classes, np.tile(used, (len(classes), 1)), fold))
        progress("features", done, len(timelines))
    columns = [torch.from_numpy(np.concatenate(column)) for column in zip(*samples, strict=True)]
    del samples
    weights, biases = _fit(*columns, folds=folds, classes=len(labels))

    videos = {}
    for done, timeline in enumerate(timelines, start=1):
        middles, values, classes = rows(timeline, lambda _: _KEPT_RATE * timeline.duration)  # noqa: B023
        fold_number = fold_of[timeline.name]
        videos[timeline.name] = Recognised(
            middles, Recogniser(weights[fold_number], biases[fold_number]).logits(values), classes
        )
        progress("first pass", done, len(timelines))
    leads = np.concatenate([_leads(video, len(labels)) for video in videos.values()])
    recogniser = Recogniser(weights.mean(axis=0), biases.mean(axis=0))
    return FirstPass(recogniser, videos, max(float(np.median(leads)), 0.0), float(np.mean(leads > 0)))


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
