"""The dense head: refines the queries' forecast into a probability for each action at each future time."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

BIN_EDGES = np.linspace(0, 1, 33) ** 1.5
"""The future's bins, as shares of the time remaining. They are narrow near the present."""

_KNOTS = 12
_SHARED_WIDTH = 32
_CLOCKS = 4


class DenseHead(nn.Module):
    """Two paths, summed.

    One sees all the evidence at once and learns each action by itself. The other is one small network that
    every action shares, given that action's evidence and its neighbours' in the graph. It learns rules such
    as "what is done stays done" and "stay with the object in hand" from all actions together.
    """

    def __init__(
        self, *, classes: int, evidence: int, hints: int, summary: int, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.whole = nn.Linear(classes * evidence, width)
        self.summary = nn.Linear(summary, width)
        self.clocks = nn.Linear(_CLOCKS, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, width),
                nn.GELU(),
                nn.Dropout(dropout),
                nn.Linear(width, width),
            )
            for _ in range(2)
        )
        self.out = nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, classes * _KNOTS))
        self.shared_in = nn.Linear(evidence + hints, _SHARED_WIDTH)
        self.shared_clocks = nn.Linear(_CLOCKS, _SHARED_WIDTH, bias=False)
        self.shared_out = nn.Linear(_SHARED_WIDTH, _KNOTS)
        # Each action's curve over the bins is drawn through a few knots, by straight lines at first.
        distance = torch.linspace(0, _KNOTS - 1, len(BIN_EDGES) - 1) - torch.arange(_KNOTS)[:, None]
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
        return (self.out(hidden).unflatten(1, (-1, _KNOTS)) + 3 * self.shared_out(gelu(shared))) @ self.curves
