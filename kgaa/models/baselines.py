"""The paper's two trained baselines. Each is called as ``KgFutr`` is."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from kgaa.models.attention import Rectifier
from kgaa.models.batch import Batch
from kgaa.models.futr import Futr, FutrSize, Prediction
from kgaa.models.graph_search import Context, GraphSearch, GraphTensors, SearchSize


class PlainFutr(nn.Module):
    """FUTR with no graph."""

    def __init__(self, futr: FutrSize, _search: None = None) -> None:
        super().__init__()
        self.futr = Futr(futr)

    def search(self, batch: Batch, graph: GraphTensors) -> None:
        return None

    def forward(self, batch: Batch, context: None, offset: Tensor | float = 0) -> Prediction:
        return self.futr(self.futr.encoder_input(batch.rows) + offset, batch.valid, None, None)


class GraphOnly(nn.Module):
    """No encoder: the queries read the context vectors, and the search sees no picture."""

    def __init__(self, futr: FutrSize, search: SearchSize) -> None:
        super().__init__()
        self.futr = Futr(replace(futr, inputs=search.width, encoder_layers=0))
        self.graph_search = GraphSearch(search, visual_width=2 * futr.width)
        self.f_kg_d = Rectifier(search.width, search.lstm_width, futr.width // futr.heads)
        self._blank = 2 * futr.width

    def search(self, batch: Batch, graph: GraphTensors) -> Context:
        return self.graph_search(batch.seeds, batch.seeds.new_zeros(len(batch.seeds), self._blank), graph)

    def forward(self, batch: Batch, context: Context, offset: Tensor | float = 0) -> Prediction:
        slots = torch.arange(context.vectors.shape[1], device=batch.rows.device)
        active = slots < context.counts.clamp(min=1)[:, None]
        r_d = self.f_kg_d(context.vectors, context.counts)
        return self.futr(self.futr.embed(context.vectors), active, None, r_d)
