"""Conditional logistic regression: a few weights, shared by all classes, on terms that each class has."""

from collections.abc import Sequence

import numpy as np

from kgaa.models.evidence import softmax
from kgaa.types import Array

_ROUNDS = 40


def fit_softmax(
    terms: Array,
    truth: Array,
    usual: Sequence[float] | Array,
    firmness: float | Array,
    cases: float,
    positive: bool = False,
) -> Array:
    """The likeliest weights for (rows, classes, weights) ``terms``, under a Gaussian prior around ``usual``.

    ``firmness`` is the prior's precision. The rows count as this many independent ``cases`` in all.
    """
    usual, rows = np.array(usual, float), np.arange(len(truth))
    if not len(truth):
        return usual
    each, firmness, weights = cases / len(truth), np.broadcast_to(firmness, usual.shape), usual.copy()

    def loss(weights: Array) -> float:
        wrong = -np.log(softmax(terms @ weights)[rows, truth] + 1e-300).sum()
        return float(each * wrong + firmness @ (weights - usual) ** 2 / 2)

    for _ in range(_ROUNDS):
        chances = softmax(terms @ weights)
        centred = terms - chances[:, None] @ terms
        gradient = firmness * (weights - usual) - each * centred[rows, truth].sum(axis=0)
        flat = (centred * np.sqrt(chances)[..., None]).reshape(-1, len(usual))
        curvature, step = each * flat.T @ flat + np.diag(firmness), np.zeros(len(usual))
        free = (weights > 0) | (gradient < 0) | (not positive)
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        before = loss(weights)
        trials = ((weights - step / 2**halvings).clip(0 if positive else -np.inf) for halvings in range(20))
        better = next((trial for trial in trials if loss(trial) < before - 1e-5), None)
        if better is None:
            break
        weights = better
    return weights
