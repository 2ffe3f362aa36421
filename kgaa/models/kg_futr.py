"""KG-FUTR (paper, figure 1): the graph search steers FUTR's attention through R_e and R_d."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from kgaa.models.attention import Rectifier
from kgaa.models.dense import DenseHead
from kgaa.models.futr import Futr, Prediction
from kgaa.models.graph_search import LINK_KINDS, Context, GraphSearch, GraphTensors
from kgaa.types import Array, Observation

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
"""The levels at which the time remaining is estimated. Each stands for a fifth of the outcomes."""


@dataclass(frozen=True)
class Dimensions:
    inputs: int
    classes: int
    nodes: int
    queries: int = 4
    knowledge: bool = True
    width: int = 48
    heads: int = 3
    encoder_layers: int = 1
    """With none, the queries read the context vectors and nothing else: the graph-only baseline."""
    decoder_layers: int = 1
    rows: int = 8
    rate: float | None = None
    """If set, the encoder reads this many rows a second, up to ``rows``, as FUTR was published."""
    span: float = 1.0
    """The share of the whole activity that the queries look ahead."""
    dense_width: int = 192
    """With 0 there is no dense head, and the queries' steps are the forecast."""
    dropout: float = 0.0
    dense_dropout: float = 0.3
    context_width: int = 16
    lstm_width: int = 32
    search_steps: int = 3
    gamma: float = 0.5


def padded(arrays: Sequence[Array], value: float = 0) -> Tensor:
    table = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), value, arrays[0].dtype)
    for row, array in zip(table, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(table)


class Batch(NamedTuple):
    rows: Tensor
    times: Tensor
    """(B, T) the end of each row's window, and 0 for padding."""
    seeds: Tensor

    @classmethod
    def of(cls, observations: Sequence[Observation], device: str = "cpu") -> Self:
        times = padded([observation.times for observation in observations]).float()
        rows = padded([observation.values for observation in observations])
        seeds = padded([observation.seeds for observation in observations])
        return cls(*(tensor.to(device) for tensor in (rows, times, seeds)))

    @property
    def now(self) -> Tensor:
        return self.times.amax(1)

    @property
    def seconds(self) -> Tensor:
        """(B, T) the length of each row's window."""
        return self.times.diff(dim=1, prepend=torch.zeros_like(self.times[:, :1])).clamp(min=0)

    def mean(self, rows: Tensor) -> Tensor:
        """The mean over the observed time of something that has a value in each row."""
        return (self.seconds[:, None] @ rows)[:, 0] / self.now[:, None]


class KgFutr(nn.Module):
    def __init__(self, size: Dimensions) -> None:
        super().__init__()
        self.size = size
        self.futr = Futr(
            inputs=size.inputs if size.encoder_layers else size.context_width,
            classes=size.classes,
            width=size.width,
            heads=size.heads,
            encoder_layers=size.encoder_layers,
            decoder_layers=size.decoder_layers,
            queries=size.queries,
            rows=size.rows,
            dropout=size.dropout,
        )
        if size.knowledge:
            self.graph_search = GraphSearch(
                nodes=size.nodes,
                visual_width=2 * size.width,
                width=size.context_width,
                steps=size.search_steps,
                gamma=size.gamma,
            )
            self.f_kg_e, self.f_kg_d = (
                Rectifier(size.context_width, size.lstm_width, size.width // size.heads) for _ in range(2)
            )
        summary = size.queries * size.width + size.knowledge * size.context_width
        self.f_remaining = nn.Sequential(nn.Linear(summary + 1, 64), nn.GELU(), nn.Linear(64, len(QUANTILES)))
        if size.dense_width:
            self.clock = nn.Linear(1, size.width, bias=False)
            nn.init.normal_(self.clock.weight, std=0.1)
            evidence = 2 * size.rows + 5
            self.f_dense = DenseHead(
                classes=size.classes,
                evidence=evidence,
                hints=2 + size.queries + size.knowledge * (1 + LINK_KINDS * evidence),
                summary=summary,
                width=size.dense_width,
                dropout=size.dense_dropout,
            )

    def search(self, batch: Batch, graph: GraphTensors) -> Context:
        """Section 3.3. The visual input is the mean of the embedded rows, and the newest of them."""
        if self.size.encoder_layers:
            embedded = self.futr.embed(batch.rows)
            newest = embedded[torch.arange(len(embedded), device=embedded.device), batch.times.argmax(1)]
            visual = torch.cat([batch.mean(embedded), newest], 1)
        else:
            visual = batch.seeds.new_zeros(len(batch.seeds), 2 * self.size.width)
        return self.graph_search(batch.seeds, visual, graph)

    def forward(self, batch: Batch, context: Context | None) -> Prediction:
        """Sections 3.2 and 3.4. Without a context this is plain FUTR."""
        r_e = r_d = None
        if context is not None:
            r_e, r_d = (f_kg(context.vectors, context.counts) for f_kg in (self.f_kg_e, self.f_kg_d))
        if context is not None and not self.size.encoder_layers:
            slots = torch.arange(context.vectors.shape[1], device=batch.rows.device)
            active = slots < context.counts.clamp(min=1)[:, None]
            return self.futr(self.futr.embed(context.vectors), active, None, r_d)
        return self.futr(self.encoder_input(batch), None if batch.times.all() else batch.times > 0, r_e, r_d)

    def encoder_input(self, batch: Batch) -> Tensor:
        x = self.futr.place(self.futr.embed(batch.rows))
        return x + self.clock(batch.now.log()[:, None, None] - 3) if self.size.dense_width else x

    def log_remaining(self, batch: Batch, context: Context | None, prediction: Prediction) -> Tensor:
        """(B, quantiles) the time left of the activity, in log seconds."""
        summary = _summary(context, prediction)
        if not self.size.dense_width:
            summary = summary.detach()  # the published recipe has no such head, and must not feel it
        return 4 + self.f_remaining(torch.cat([summary, batch.now.log()[:, None] - 3], 1))

    def dense(
        self,
        batch: Batch,
        context: Context | None,
        prediction: Prediction,
        graph: GraphTensors,
        length: Tensor,
    ) -> Tensor:
        """Logits (B, classes, bins) over the rest of an activity that lasts ``length`` seconds."""
        scores = batch.rows[..., : self.size.classes]  # an observation's first columns are the actions
        share = batch.mean(scores)
        seconds = share * batch.now[:, None]
        totals = [
            share,
            (10 * seconds / length[:, None]).sqrt(),
            -(-seconds / 2).expm1(),
            seconds.log1p() / 3,
        ]
        faint = 1 + (scores + 0.003).log() / 3  # shows a short step in a wide window
        evidence = torch.cat([scores.mT, faint.mT, torch.stack([*totals, scores.amax(1)], 2)], 2)

        recognised, steps = prediction.observed.softmax(2), prediction.actions.softmax(2)[..., :-1]
        hints = [batch.mean(recognised), recognised[:, -1], *steps.unbind(1)]
        if context is not None:
            hints.append(nn.functional.pad(context.strengths, (0, 1))[:, graph.actions])
        links = graph.links if context is not None else graph.links[:0]
        summary = _summary(context, prediction)
        around = torch.einsum("kcd,bde->bcke", links, evidence).flatten(2)
        hinted = torch.cat([around, torch.stack(hints, 2).detach()], 2)
        return self.f_dense(evidence, hinted, summary, batch.now, length)


def _summary(context: Context | None, prediction: Prediction) -> Tensor:
    parts = [prediction.queries.flatten(1)]
    if context is not None:
        parts.append(context.vectors.sum(1) / context.counts.clamp(min=1).sqrt()[:, None])
    return torch.cat(parts, 1)
