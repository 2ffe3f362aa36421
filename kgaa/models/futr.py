"""The Future Transformer (paper, section 3.2), with knowledge-guided attention in every layer."""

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


class Futr(nn.Module):
    def __init__(
        self,
        *,
        inputs: int,
        classes: int,
        width: int,
        heads: int,
        encoder_layers: int,
        decoder_layers: int,
        queries: int,
        rows: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.none = classes
        self.w_f = nn.Linear(inputs, width)
        self.positions = nn.Parameter(0.1 * torch.randn(rows, width))
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.f_e = nn.ModuleList(Layer(width, heads, dropout, decoder=False) for _ in range(encoder_layers))
        self.f_d = nn.ModuleList(Layer(width, heads, dropout, decoder=True) for _ in range(decoder_layers))
        self.f_obs = nn.Linear(width, classes)
        self.f_act = nn.Linear(width, classes + 1)
        self.f_dur = nn.Linear(width, 1)

    def embed(self, rows: Tensor) -> Tensor:
        """x^0 = W_f x^f, followed by FUTR's ReLU."""
        return self.w_f(rows).relu()

    def place(self, embedded: Tensor) -> Tensor:
        return embedded + self.positions[: embedded.shape[1]]

    def forward(self, x: Tensor, valid: Tensor | None, r_e: Tensor | None, r_d: Tensor | None) -> Prediction:
        """From the output of ``place``. ``r_e`` and ``r_d`` are None for plain FUTR."""
        for layer in self.f_e:
            x = layer(x, r_e, valid)
        q = self.queries.expand(len(x), -1, -1)
        for layer in self.f_d:
            q = layer(q, r_d, valid, memory=x)
        return Prediction(self.f_obs(x), self.f_act(q), self.f_dur(q)[..., 0], q)  # equation 1
