"""From the queries' probabilities to one coherent order of steps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from kgaa.types import Array

_BEAM = 32
_UNHEARD_OF = 3.0
"""The cost, in nats, of something that no training video showed. The queries can still insist on it."""


class Precedents(NamedTuple):
    """What the training videos showed of the order of actions. NONE, the class after the last, ends each."""

    runs: Array
    """(runs, 3) every three classes that came one after another."""
    together: Array
    """(classes, classes) whether two actions were ever in one video."""

    @classmethod
    def of(cls, orders: Iterable[Sequence[int]], classes: int) -> Self:
        runs: set[tuple[int, int, int]] = set()
        together = np.zeros((classes, classes), bool)
        for order in orders:
            padded = [classes, *order, classes]
            runs.update(zip(padded, padded[1:], padded[2:], strict=False))
            together[np.ix_(order, order)] = True
        return cls(np.array(sorted(runs), np.int32), together)

    def costs(self, order: list[int]) -> Array:
        """(classes + 1,) what it costs to go on from ``order`` with each action, or to end with NONE."""
        unheard = np.zeros(len(self.together) + 1)
        for length in range(1, min(len(order), 2) + 1):
            followers = self.runs[(self.runs[:, 2 - length : 2] == order[-length:]).all(axis=1), 2]
            unheard += np.bincount(followers, minlength=len(unheard)) == 0
        unheard[:-1] += ~self.together[order].all(axis=0)
        unheard[order[-1] if order else -1] = np.inf  # no step repeats, and there is at least one
        return _UNHEARD_OF * unheard


def best_order(log_probabilities: Array, precedents: Precedents) -> list[int]:
    """The likeliest steps, given (queries, classes + 1) log probabilities whose last class is NONE.

    The queries decode side by side, so their separate best guesses can repeat a step, mix two dishes or
    stop halfway. A beam search keeps the order that the queries and the training videos support together.
    """
    none = log_probabilities.shape[1] - 1
    rows = np.vstack([log_probabilities, np.zeros(none + 1)])
    none_from = rows[::-1, none].cumsum()[::-1]
    beam: list[tuple[float, list[int]]] = [(0.0, [])]
    ended: list[tuple[float, list[int]]] = []
    for row, all_none in zip(rows, none_from, strict=True):
        scores = np.stack([score - precedents.costs(order) for score, order in beam])
        ended += [(scores[i, none] + all_none, order) for i, (_, order) in enumerate(beam)]
        going_on = scores[:, :none] + row[:none]
        best = (divmod(int(flat), none) for flat in np.argsort(-going_on, axis=None, kind="stable")[:_BEAM])
        beam = [(going_on[i, action], [*beam[i][1], action]) for i, action in best]
    return max(ended, key=lambda candidate: candidate[0])[1]
