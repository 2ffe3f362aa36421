"""The Future Transformer (paper, section 3.2), with knowledge-guided attention in every layer."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgaa.models.attention import KnowledgeGuidedAttention


class Layer(nn.Module):
    """Post-norm: self-attention, attention to the encoder's output in the decoder, and feed-forward."""

    def __init__(self, width: int, heads: int, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.self_attention = KnowledgeGuidedAttention(width, heads)
        self.cross_attention = KnowledgeGuidedAttention(width, heads) if decoder else None
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 if decoder else 2))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, x: Tensor, r: Tensor | None, valid: Tensor | None, memory: Tensor | None = None
    ) -> Tensor:
        """``valid`` marks the observed rows: those of ``x`` in the encoder, of ``memory`` in the decoder."""
        x = self.norms[0](x + self.dropout(self.self_attention(x, x, r, valid if memory is None else None)))
        if self.cross_attention is not None:
            x = self.norms[1](x + self.dropout(self.cross_attention(x, memory, r, valid)))
        return self.norms[-1](x + self.dropout(self.feed_forward(x)))


class Prediction(NamedTuple):
    observed: Tensor
    """a_obs as logits, (B, T, classes)."""
    actions: Tensor
    """a_pred as logits, (B, queries, classes + 1). Query i is future step i; the last class is NONE."""
    durations: Tensor
    """d_pred as logits, (B, queries)."""
    queries: Tensor
    """The decoder's output, (B, queries, width)."""

    def shares(self, steps: Tensor) -> Tensor:
        """Each query's share of the time, among those that ``steps`` (B, queries) marks as before NONE."""
        return self.durations.masked_fill(~steps, -torch.inf).softmax(1)


@dataclass(frozen=True)
class FutrSize:
    inputs: int
    classes: int
    width: int = 48
    heads: int = 3
    encoder_layers: int = 1
    decoder_layers: int = 1
    queries: int = 4
    rows: int = 8
    dropout: float = 0.0


class Futr(nn.Module):
    def __init__(self, size: FutrSize) -> None:
        super().__init__()
        width, layer = size.width, partial(Layer, size.width, size.heads, size.dropout)
        self.w_f = nn.Linear(size.inputs, width)
        self.positions = nn.Parameter(0.1 * torch.randn(size.rows, width))
        self.queries = nn.Parameter(torch.randn(size.queries, width))
        self.f_e = nn.ModuleList(layer(decoder=False) for _ in range(size.encoder_layers))
        self.f_d = nn.ModuleList(layer(decoder=True) for _ in range(size.decoder_layers))
        self.f_obs = nn.Linear(width, size.classes)
        self.f_act = nn.Linear(width, size.classes + 1)
        self.f_dur = nn.Linear(width, 1)

    def embed(self, rows: Tensor) -> Tensor:
        """x^0 = W_f x^f, followed by FUTR's ReLU."""
        return self.w_f(rows).relu()

    def encoder_input(self, rows: Tensor) -> Tensor:
        return self.embed(rows) + self.positions[: rows.shape[1]]

    def forward(self, x: Tensor, valid: Tensor | None, r_e: Tensor | None, r_d: Tensor | None) -> Prediction:
        """From ``encoder_input``. ``r_e`` and ``r_d`` are None for plain FUTR."""
        for layer in self.f_e:
            x = layer(x, r_e, valid)
        q = self.queries.expand(len(x), -1, -1)
        for layer in self.f_d:
            q = layer(q, r_d, valid, memory=x)
        return Prediction(self.f_obs(x), self.f_act(q), self.f_dur(q)[..., 0], q)  # equation 1
