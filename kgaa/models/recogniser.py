"""The first pass of a model that reads features: a linear classifier of each row."""

from typing import NamedTuple

import numpy as np

from kgaa.types import Array


class Recogniser(NamedTuple):
    """Its first outputs are the actions; the others say whether the activity uses each object."""

    weight: Array
    """(D, outputs)"""
    bias: Array

    def logits(self, values: Array) -> Array:
        return values.astype(np.float32, copy=False) @ self.weight + self.bias


def recognised_scores(logits: Array, classes: int) -> Array:
    """A softmax over the actions, and a sigmoid for each object."""
    actions = np.exp(logits[:, :classes] - logits[:, :classes].max(axis=1, keepdims=True))
    objects = 0.5 + 0.5 * np.tanh(logits[:, classes:] / 2)
    return np.concatenate([actions / actions.sum(axis=1, keepdims=True), objects], axis=1)
