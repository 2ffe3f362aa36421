"""What the training videos look like: their principal components, and the limits of ``Presence``."""

from typing import NamedTuple

import numpy as np
import torch

from kgaa.models.learnt import Space
from kgaa.models.presence import Presence
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.types import Array

_COMPONENTS, _POOLED, _EXAMPLES = 384, 128, 768
_FURTHEST_STEPS = 0.6
_MARGIN = 1.3
_STILL = 0.75
_NO_CHANGE = 0.02
"""If a step changes less than this share of the rows' spread, stillness says nothing."""


class Sample(NamedTuple):
    """Rows from all over the training videos."""

    values: Array
    changes: Array
    """The size of each one's change from those before it, or NaN for a video's first."""
    classes: Array
    folds: Array


def fit_space(sample: Sample, working: Array, backbone: type[Backbone]) -> tuple[Space, Presence]:
    """``working`` marks the classes that are steps."""
    mean = sample.values.mean(axis=0)
    centred = torch.from_numpy(sample.values - mean)
    bases = [basis := _principal(centred, _COMPONENTS)]
    if (cells := backbone.cells) > 1 and len(mean) % cells == 0:
        bases.append(
            _principal(centred.unflatten(1, (cells, -1)).mean(1), _POOLED).tile(cells, 1) / cells**0.5
        )
    scale = np.sqrt(np.square(centred.numpy()).sum(axis=1).mean() + 1e-12)
    chosen = np.unique(np.linspace(0, len(centred) - 1, _EXAMPLES).astype(int))
    space = Space(
        mean, torch.cat(bases, 1).numpy(), np.array(scale), (centred[chosen] @ basis).numpy() / scale
    )
    distances = space.distances(sample.values, space.components(sample.values))

    # A picture is foreign if its nearest example is further than two steps are from each other.
    others = sample.classes[:, None] != sample.classes[chosen]
    between = min(float(distances[others].mean() if others.any() else distances.mean()), _FURTHEST_STEPS)
    left_out = np.where(sample.folds[:, None] != sample.folds[chosen], distances, np.inf).min(axis=1)
    usual = float(np.quantile(left_out.clip(max=2), 0.95))
    usual = min(_MARGIN * usual, (1 + usual) / 2)
    foreign = max(between, usual, min(backbone.same_scene, 8 * between), 1e-6)

    moving = working[sample.classes] & np.isfinite(sample.changes)
    by_step = [
        sample.changes[moving & (sample.classes == each)] for each in np.unique(sample.classes[moving])
    ]

    def least(overall: float, in_a_step: float) -> float:
        """So that a quiet step is not taken for idleness, however rare it is."""
        quantiles = [np.quantile(own, in_a_step) for own in by_step]
        lowest = float(min(np.quantile(sample.changes[moving], overall), *quantiles)) if by_step else 0.0
        return lowest if lowest > _NO_CHANGE * scale else 0.0

    limits = (
        foreign,
        min(max(usual, between / 2, 1e-6), foreign),
        least(0.05, 0.25),
        _STILL * least(0.02, 0.1),
    )
    return space, Presence(*(float(f"{limit:.4g}") for limit in limits))


def _principal(centred: torch.Tensor, count: int) -> torch.Tensor:
    return torch.svd_lowrank(centred, min(count, *centred.shape), niter=2)[2]
