"""KG-FUTR (paper, figure 1): the graph search steers FUTR's attention through R_e and R_d."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kgaa.models.attention import Rectifier
from kgaa.models.futr import Futr, Prediction
from kgaa.models.graph_search import Context, GraphSearch, GraphTensors
from kgaa.types import Array, Observation


@dataclass(frozen=True)
class Dimensions:
    inputs: int
    classes: int
    nodes: int
    queries: int
    knowledge: bool = True
    width: int = 96
    heads: int = 6
    encoder_layers: int = 2
    decoder_layers: int = 2
    max_rows: int = 48
    dropout: float = 0.1
    context_width: int = 32
    lstm_width: int = 64
    search_steps: int = 3
    gamma: float = 0.5


def padded(arrays: Sequence[Array], value: float = 0) -> Tensor:
    return pad_sequence([torch.from_numpy(array) for array in arrays], batch_first=True, padding_value=value)


class Batch(NamedTuple):
    rows: Tensor
    times: Tensor
    valid: Tensor
    seeds: Tensor

    @classmethod
    def of(cls, observations: Sequence[Observation], device: str = "cpu") -> Self:
        times = padded([observation.times for observation in observations]).float()
        rows = padded([observation.values for observation in observations])
        seeds = padded([observation.seeds for observation in observations])
        return cls(*(tensor.to(device) for tensor in (rows, times, times > 0, seeds)))


class KgFutr(nn.Module):
    def __init__(self, size: Dimensions) -> None:
        super().__init__()
        self.size = size
        self.futr = Futr(
            inputs=size.inputs,
            classes=size.classes,
            width=size.width,
            heads=size.heads,
            encoder_layers=size.encoder_layers,
            decoder_layers=size.decoder_layers,
            queries=size.queries,
            max_rows=size.max_rows,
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

    def search(self, batch: Batch, graph: GraphTensors) -> Context:
        """Section 3.3. The visual input is the mean of the embedded rows, and the newest of them."""
        embedded, counts = self.futr.embed(batch.rows), batch.valid.sum(1)
        mean = (embedded * batch.valid[..., None]).sum(1) / counts[:, None]
        newest = embedded[torch.arange(len(counts), device=counts.device), counts - 1]
        return self.graph_search(batch.seeds, torch.cat([mean, newest], 1), graph)

    def forward(self, batch: Batch, context: Context | None) -> Prediction:
        """Sections 3.2 and 3.4. Without a context this is plain FUTR."""
        r_e = r_d = None
        if context is not None:
            counts = (context.reached >= 0).sum(1)
            r_e, r_d = self.f_kg_e(context.vectors, counts), self.f_kg_d(context.vectors, counts)
        x = self.futr.place(self.futr.embed(batch.rows), batch.times, batch.valid)
        return self.futr(x, batch.valid, r_e, r_d)
