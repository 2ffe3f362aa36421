"""Sets the decoder on the held-out videos: how far it favours short steps, and its confidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kgaa.datasets.dataset import Timeline, labels_of
from kgaa.knowledge.names import is_background
from kgaa.models.decoding import Decoder, DecoderSettings, logit
from kgaa.models.evidence import overlaps
from kgaa.models.model import Model
from kgaa.models.outlook import OutlookSettings
from kgaa.training.augment.timelines import Variations
from kgaa.training.examples import Example
from kgaa.training.inputs import Input
from kgaa.types import Array

_BALANCES = (1.0, 0.8, 0.5, 0.0)
_LEAD = 0.03
"""The frame accuracy by which the forecast must beat repeating the last action, or the balance is lowered."""
_FEW_VIDEOS = 200
_MISSED_MEETINGS = 2.0
_PARTS = 100
_ORDERS = 1000
_PRIOR_PEOPLE = 12.0
"""The dense head is nearly calibrated as it is. With this many held-out people, half the fit counts."""


def decoder_of(variations: Variations, varied: bool, rng: np.random.Generator) -> Decoder:
    """What the training timelines show: as they are, and if asked also ``varied`` as in training."""
    sequences = list(map(variations.original, range(variations.videos[-1] + 1)))
    sequences += [variations.timed(variations.order(rng), rng) for _ in range(_ORDERS * varied)]
    follows = variations.follows[:-1, :-1].copy()
    later, videos, seconds = np.zeros(follows.shape), np.zeros(len(follows)), np.zeros((len(follows), _PARTS))
    for _, classes, bounds in sequences:
        first, second = np.triu_indices(len(classes), 1)
        follows[classes[:-1], classes[1:]] = True
        later[classes[first], classes[second]] += 1
        videos[classes] += 1
        shares = overlaps(np.linspace(0, bounds[-1], _PARTS + 1), bounds[:-1], bounds[1:])
        np.add.at(seconds, classes, shares.T * bounds[-1] / _PARTS / len(sequences))
    usual = np.pad(seconds.T.cumsum(axis=0), ((1, 0), (0, 0)))
    shares, lengths = later / videos.clip(1)[:, None], usual[-1] * len(sequences) / videos.clip(1)
    shares, usual, lengths = (table.astype(np.float32) for table in (shares, usual, lengths))
    return Decoder(follows, shares, usual, lengths, DecoderSettings())


def rarity_for(videos: int, kind: Input) -> dict[str, Any]:
    """The decoder's settings that follow from the number of training videos and the kind of input.

    Only many videos and exact labels make a rare action's probabilities good enough to lean on fully.
    """
    if videos < _FEW_VIDEOS:
        return {"floor": 0.15, "plain": 0.0}
    return {"floor": 0.01, "own": 0.003, "far": 0.01, "peaks": 0.5} if not kind.mistaken else {}


def outlook_for(timelines: Sequence[Timeline], kind: Input) -> OutlookSettings:
    """The tracker's prior knows no objects and only one task. Where those matter, the network decides."""
    if kind.simulated or _several_tasks(timelines):
        return OutlookSettings(rollouts=0.0)
    work = np.array(
        [
            max((s.end for s in t.segments if not is_background(s.action)), default=t.duration)
            for t in timelines
        ]
    )
    trailing = float(np.median([timeline.duration for timeline in timelines] - work))
    return OutlookSettings(trailing=round(trailing, 3))


def _several_tasks(timelines: Sequence[Timeline]) -> bool:
    """Whether two steps are never in one video, although they are common enough to have met by chance."""
    labels = labels_of(timelines)
    has = np.array([np.isin(labels, labels_of([timeline])) for timeline in timelines], np.float32)
    by_chance = np.outer(has.sum(axis=0), has.mean(axis=0))
    return bool(((has.T @ has == 0) & (by_chance >= _MISSED_MEETINGS)).any())


def calibrate(model: Model, examples: Sequence[Example], people: float) -> dict[str, float]:
    """The decoder's settings. ``examples`` are from ``people`` whom the model was not trained on."""
    dense = model.network.architecture.dense is not None
    repeated = np.mean([_repeating(model, example) for example in examples]) if dense else -1.0
    for balance in _BALANCES:
        model.decoder = replace(model.decoder, settings=replace(model.decoder.settings, balance=balance))
        outcomes = [_outcomes(model, example) for example in examples]
        if np.mean([np.average(right, weights=time) for _, right, time in outcomes]) > min(
            repeated + _LEAD, 0.9
        ):
            break
    confidence, right, seconds = (np.concatenate(column) for column in zip(*outcomes, strict=True))
    slope, offset = _platt(confidence, right, seconds * len(examples) / seconds.sum())
    trust = people / (people + _PRIOR_PEOPLE) if dense else 1
    return {
        "balance": balance,
        "slope": round(1 + trust * (slope - 1), 4),
        "offset": round(trust * offset, 4),
    }


def _end(example: Example) -> float:
    """Forecasts are judged up to half of the activity ahead."""
    return min(example.observation.now + example.length / 2, example.length)


def _true_share(example: Example, actions: Array, edges: Array) -> Array:
    _, classes, bounds = example.sequence
    return (overlaps(edges, bounds[:-1], bounds[1:]) * (actions[:, None] == classes)).sum(axis=1)


def _repeating(model: Model, example: Example) -> float:
    """The frame accuracy of repeating the action that the newest window shows."""
    newest = example.observation.values[-1, : len(model.labels)]
    edges = np.array([example.observation.now, _end(example)])
    return float(_true_share(example, np.array([newest.argmax()]), edges)[0]) * bool(newest.any())


def _outcomes(model: Model, example: Example) -> tuple[Array, Array, Array]:
    """Each step's confidence, the share of it that was right, and its seconds."""
    steps = model.future(example.observation, example.length).steps(_end(example))
    edges = np.array([steps[0].start, *(step.end for step in steps)])
    actions = np.array([model.labels.index(step.action) for step in steps])
    confidence = np.array([step.confidence for step in steps])
    return confidence, _true_share(example, actions, edges), np.diff(edges)


def _platt(confidence: Array, right: Array, weights: Array) -> tuple[float, float]:
    """Platt scaling: logistic regression of being right on the confidence's logit, held near identity."""
    inputs, identity = np.stack([logit(confidence), np.ones(len(right))], axis=1), np.array([1.0, 0.0])
    fitted = identity.copy()
    for _ in range(200):  # Newton's method with a bound on the curvature, which cannot overshoot
        chance = 0.5 + 0.5 * np.tanh(inputs @ fitted / 2)
        gradient = inputs.T @ (weights * (chance - right)) + fitted - identity
        fitted -= np.linalg.solve(inputs.T * weights @ inputs / 4 + np.eye(2), gradient)
    return max(float(fitted[0]), 0.05), float(fitted[1])
