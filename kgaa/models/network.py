"""What kgaa adds around the paper's model: the time remaining, and the dense head."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from kgaa.models.baselines import GraphOnly, PlainFutr
from kgaa.models.batch import Batch
from kgaa.models.dense import DenseHead, DenseSize
from kgaa.models.futr import FutrSize, Prediction
from kgaa.models.graph_search import LINK_KINDS, Context, GraphTensors, SearchSize
from kgaa.models.kg_futr import KgFutr
from kgaa.storage.checkpoint import pinned

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
"""The levels at which the time remaining is estimated. Each stands for a fifth of the outcomes."""

_CORES: dict[str, Any] = {"kg-futr": KgFutr, "futr": PlainFutr, "graph-only": GraphOnly}


@dataclass(frozen=True)
class Architecture:
    core: str
    """``kg-futr``, or one of the baselines ``futr`` and ``graph-only``."""
    futr: FutrSize
    search: SearchSize | None
    dense: DenseSize | None
    span: float = 1.0
    """The share of the whole activity that the forecast covers."""

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        sizes = {"futr": FutrSize, "search": SearchSize, "dense": DenseSize}
        return pinned(
            cls, stored | {part: stored[part] and pinned(sizes[part], stored[part]) for part in sizes}
        )

    def build(self) -> "Network":
        return (DenseNetwork if self.dense else Network)(self)


class Network(nn.Module):
    """The published recipe, whose forecast is the queries' steps, with a head for the time remaining."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, futr, search = architecture, architecture.futr, architecture.search
        self.core = _CORES[architecture.core](futr, search)
        self._summary_width = futr.queries * futr.width + (search.width if search else 0)
        self.f_remaining = nn.Sequential(
            nn.Linear(self._summary_width + 1, 64), nn.GELU(), nn.Linear(64, len(QUANTILES))
        )

    @property
    def has_encoder(self) -> bool:
        return len(self.core.futr.f_e) > 0

    def search(self, batch: Batch, graph: GraphTensors) -> Context | None:
        return self.core.search(batch, graph)

    def forward(self, batch: Batch, context: Context | None) -> Prediction:
        return self.core(batch, context)

    def log_remaining(self, batch: Batch, context: Context | None, prediction: Prediction) -> Tensor:
        """(B, quantiles) the time left of the activity, in log seconds."""
        return 4 + self.f_remaining(torch.cat([self._summary(context, prediction), _clock(batch)], 1))

    def _summary(self, context: Context | None, prediction: Prediction) -> Tensor:
        """It passes no gradient, since the published recipe has no such head and must not feel it."""
        return _summary(context, prediction).detach()


class DenseNetwork(Network):
    """The default recipe: the encoder is told the time, and a dense head refines the queries' steps."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        assert architecture.dense is not None
        futr = architecture.futr
        self.clock = nn.Linear(1, futr.width, bias=False)
        nn.init.normal_(self.clock.weight, std=0.1)
        evidence = 2 * futr.rows + 5
        self.f_dense = DenseHead(
            architecture.dense,
            classes=futr.classes,
            evidence=evidence,
            hints=2 + futr.queries + (1 + LINK_KINDS * evidence if architecture.search else 0),
            summary=self._summary_width,
        )

    def forward(self, batch: Batch, context: Context | None) -> Prediction:
        return self.core(batch, context, self.clock(_clock(batch)[:, None]))

    def dense(
        self,
        batch: Batch,
        context: Context | None,
        prediction: Prediction,
        graph: GraphTensors,
        length: Tensor,
    ) -> Tensor:
        """Logits (B, classes, bins) over the rest of an activity that lasts ``length`` seconds."""
        scores = batch.rows[..., : self.architecture.futr.classes]  # the first columns are the actions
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

    def _summary(self, context: Context | None, prediction: Prediction) -> Tensor:
        return _summary(context, prediction)


def _clock(batch: Batch) -> Tensor:
    return batch.now.log()[:, None] - 3


def _summary(context: Context | None, prediction: Prediction) -> Tensor:
    parts = [prediction.queries.flatten(1)]
    if context is not None:
        parts.append(context.vectors.sum(1) / context.counts.clamp(min=1).sqrt()[:, None])
    return torch.cat(parts, 1)
