"""KG-FUTR (paper, figure 1): the graph search steers FUTR's attention through R_e and R_d."""

import torch
from torch import Tensor, nn

from kgaa.models.attention import Rectifier
from kgaa.models.batch import Batch
from kgaa.models.futr import Futr, FutrSize, Prediction
from kgaa.models.graph_search import Context, GraphSearch, GraphTensors, SearchSize


class KgFutr(nn.Module):
    def __init__(self, futr: FutrSize, search: SearchSize) -> None:
        super().__init__()
        self.futr = Futr(futr)
        self.graph_search = GraphSearch(search, visual_width=2 * futr.width)
        self.f_kg_e, self.f_kg_d = (
            Rectifier(search.width, search.lstm_width, futr.width // futr.heads) for _ in range(2)
        )

    def search(self, batch: Batch, graph: GraphTensors) -> Context:
        """Section 3.3. The visual input is the mean of the embedded rows, and the newest of them."""
        embedded = self.futr.embed(batch.rows)
        newest = embedded[torch.arange(len(embedded), device=embedded.device), batch.times.argmax(1)]
        return self.graph_search(batch.seeds, torch.cat([batch.mean(embedded), newest], 1), graph)

    def forward(self, batch: Batch, context: Context | None, offset: Tensor | float = 0) -> Prediction:
        """Sections 3.2 and 3.4. Without a context R is the identity. ``offset`` is added to the positions."""
        r_e = r_d = None
        if context is not None:
            r_e, r_d = (f_kg(context.vectors, context.counts) for f_kg in (self.f_kg_e, self.f_kg_d))
        return self.futr(self.futr.encoder_input(batch.rows) + offset, batch.valid, r_e, r_d)
