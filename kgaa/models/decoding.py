"""From the queries' probabilities to one coherent order of steps."""

import numpy as np

from kgaa.types import Array

_BEAM = 24
_UNHEARD_OF = 4.0
"""The cost, in nats, of a pair of actions that training never showed. The model can still insist on one."""


def best_order(log_probabilities: Array, follows: Array, together: Array) -> list[int]:
    """The likeliest steps, given (queries, classes + 1) log probabilities whose last class is NONE.

    The queries decode side by side, so their separate best guesses can repeat a step or mix two dishes.
    A beam search keeps the order that the queries and the training videos support together.
    """
    none = log_probabilities.shape[1] - 1
    none_from = np.append(log_probabilities[::-1, none].cumsum()[::-1], 0.0)
    beam: list[tuple[float, list[int]]] = [(0.0, [])]
    ended: list[tuple[float, list[int]]] = []
    for query, row in enumerate(log_probabilities):
        scores = np.array([score for score, _ in beam])[:, None] + row[:none]
        for options, (_, order) in zip(scores, beam, strict=True):
            if order:
                options -= _UNHEARD_OF * ~follows[order[-1], :none]
                options -= _UNHEARD_OF * ~together[order].all(axis=0)
                options[order[-1]] = -np.inf
        best = (divmod(int(flat), none) for flat in np.argsort(-scores, axis=None, kind="stable")[:_BEAM])
        beam = [(float(scores[path, action]), [*beam[path][1], action]) for path, action in best]
        for score, order in beam:
            ended.append((score + none_from[query + 1] - _UNHEARD_OF * ~follows[order[-1], none], order))
    return max(ended, key=lambda candidate: candidate[0])[1]
