"""The dense head: refines the queries' forecast into a probability for each action at each future time."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from kgaa.types import Array

_CLOCKS = 4


@dataclass(frozen=True)
class DenseSize:
    width: int = 192
    shared_width: int = 32
    dropout: float = 0.3
    knots: int = 12
    bins: int = 32
    narrowing: float = 1.5
    """The power that makes the future's bins narrow near the present."""

    @property
    def bin_edges(self) -> Array:
        """As shares of the time remaining."""
        return np.linspace(0, 1, self.bins + 1) ** self.narrowing


class DenseHead(nn.Module):
    """Two paths, summed.

    One sees all the evidence at once and learns each action by itself. The other is one small network that
    every action shares, given that action's evidence and its neighbours' in the graph. It learns rules such
    as "what is done stays done" and "stay with the object in hand" from all actions together.
    """

    def __init__(self, size: DenseSize, *, classes: int, evidence: int, hints: int, summary: int) -> None:
        super().__init__()
        width, edges = size.width, size.bin_edges
        self.bin_centres = (edges[1:] + edges[:-1]) / 2
        self.whole = nn.Linear(classes * evidence, width)
        self.summary = nn.Linear(summary, width)
        self.clocks = nn.Linear(_CLOCKS, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, width),
                nn.GELU(),
                nn.Dropout(size.dropout),
                nn.Linear(width, width),
            )
            for _ in range(2)
        )
        self.out = nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, classes * size.knots))
        self.shared_in = nn.Linear(evidence + hints, size.shared_width)
        self.shared_clocks = nn.Linear(_CLOCKS, size.shared_width, bias=False)
        self.shared_out = nn.Linear(size.shared_width, size.knots)
        # Each action's curve over the bins is drawn through a few knots, by straight lines at first.
        distance = torch.linspace(0, size.knots - 1, size.bins) - torch.arange(size.knots)[:, None]
        self.curves = nn.Parameter((1 - distance.abs()).clamp(min=0))

    def forward(
        self, evidence: Tensor, hints: Tensor, summary: Tensor, now: Tensor, length: Tensor
    ) -> Tensor:
        """Logits (B, classes, bins), for activities that last ``length`` seconds in all.

        ``evidence`` and ``hints`` are (B, classes, any). Only the shared path reads ``hints``.
        """
        alpha = now / length
        clocks = torch.stack([now.log() - 3.5, 2 * (length.log() - 5), 5 * alpha - 1.5, alpha.log() + 1.5], 1)
        hidden = self.whole(evidence.flatten(1)) + self.summary(summary) + self.clocks(clocks)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        shared = self.shared_in(torch.cat([evidence, hints], 2)) + self.shared_clocks(clocks)[:, None]
        knots = self.out(hidden).unflatten(1, (-1, len(self.curves))) + 3 * self.shared_out(gelu(shared))
        return knots @ self.curves
