"""Ridge regressions on different cues, and what left-out videos say that each is worth (stacking)."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from kgaa.models.learnt import LearntRecogniser
from kgaa.training.regression import fit_softmax
from kgaa.types import Array

USUAL_SCALE = 10.0
"""The sum of the experts' weights, before left-out videos say otherwise."""

_EXPERTS = {
    ("plain",): 0.1,
    ("adapted",): 0.25,
    ("pooled",): 0.25,
    ("likeness",): 0.2,
    ("adapted", "change", "drift", "energy"): 0.25,
    ("energy", "direction"): 0.1,
}
"""The cues that each regression reads, and its usual share."""
_SHRINKAGES = (0.0006, 0.006)
"""Each expert is fitted with both, as shares of one kind of cue's whole variance."""
_NEXT_EXPERT = ("adapted", "change", "drift", "energy"), 0.006
_FIRMNESS = 0.15


class Targets(NamedTuple):
    """For each row."""

    classes: Array
    following: Array
    """The next step, or -1."""
    folds: Array
    weights: Array


def fit_experts(recogniser: LearntRecogniser, cues: dict[str, Array], rows: Targets) -> Array:
    """(folds + 1, experts + 1, ...) weights for the recogniser's table: without each fold, and with all.

    The last expert is for the next step. A row counts by the root of its class's rarity, so that short steps
    are learnt too.
    """
    classes, cues = len(recogniser.actions), cues | {"likeness": recogniser.likeness(cues).astype(np.float32)}
    widths = [*(cue.shape[1] for cue in cues.values()), 1]
    kinds, mean = np.repeat([*cues, "bias"], widths), np.concatenate([c.mean(axis=0) for c in cues.values()])
    # Each kind is penalised by its own variance, and the kernel by its norm, as in Nystrom's method.
    variances = [cue.var(axis=0).sum() + 1e-6 for cue in cues.values()]
    penalty, kernel = np.diag(np.repeat([*variances, 1e-3], widths)), recogniser.kernel(recogniser.anchors)
    penalty[np.ix_(*[kinds == "likeness"] * 2)] = 0.4 * (kernel + 0.02 * np.eye(len(kernel)))
    roots = np.sqrt(rows.weights / np.sqrt(np.bincount(rows.classes)[rows.classes])).astype(np.float32)
    one_hot = np.eye(classes + 1, classes, dtype=np.float32)

    def moments(chosen: Array) -> tuple[Array, Array]:
        table = np.hstack([cue[chosen] for cue in cues.values()]) - mean
        table = np.pad(table, ((0, 0), (0, 1)), constant_values=1) * roots[chosen, None]
        wanted = np.hstack([one_hot[rows.classes[chosen]], one_hot[rows.following[chosen]]])
        return table.T @ table, table.T @ (wanted * roots[chosen, None])

    parts = [moments(rows.folds == fold) for fold in range(max(rows.folds.max(), 1) + 1)]
    whole = [np.sum(column, axis=0) for column in zip(*parts, strict=True)]
    experts = [*product(_EXPERTS, _SHRINKAGES), _NEXT_EXPERT]
    weights = np.zeros((len(parts) + 1, len(experts), len(kinds), classes), np.float32)
    for fold, own in enumerate([*parts, (0, 0)]):
        gram, targets = (total - part for total, part in zip(whole, own, strict=True))
        for number, (read, shrinkage) in enumerate(experts):
            chosen = np.isin(kinds, [*read, "bias"])
            among = np.ix_(chosen, chosen)
            square = gram[among] + shrinkage * max(gram[-1, -1], 1) * penalty[among]
            wanted = np.split(targets[chosen], 2, axis=1)[number == len(experts) - 1]
            weights[fold, number, chosen] = np.linalg.solve(square.astype(np.float32), wanted)
    weights[:, -1, -1] = 0  # how common a step is, the tracker knows
    weights[:, :, -1] -= mean @ weights[:, :, :-1]
    return weights


class Judged(NamedTuple):
    """Left-out rows, with (rows, classes, experts) scores."""

    single: Array
    averaged: Array
    """Over a little time, as the tracker will see them. So an expert earns nothing by mere smoothing."""
    classes: Array


def stack(videos: Iterable[Judged], cases: int) -> Array:
    """The experts' weights, scaled so that a single row's scores are calibrated."""
    single, averaged, truth = map(np.concatenate, zip(*videos, strict=True))
    usual = np.repeat(list(_EXPERTS.values()), len(_SHRINKAGES)) * np.ptp(single, axis=1).any(axis=0)
    mix = fit_softmax(
        averaged, truth, USUAL_SCALE * usual / max(usual.sum(), 1e-9), _FIRMNESS, cases, positive=True
    )
    mix *= usual > 0
    return mix * max(float(fit_softmax((single @ mix)[..., None], truth, [1], 1, cases)[0]), 0.1)
