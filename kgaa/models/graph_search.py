"""Visual concept extraction (paper, section 3.3), for a whole batch at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from kgaa.knowledge.graph import KINDS, KnowledgeGraph
from kgaa.models.evidence import positions_in

LINK_KINDS = 2


class GraphTensors(NamedTuple):
    """A graph as the search reads it. It need not be the graph that the model was trained with."""

    leads_to: Tensor
    """(N, N) 1 where the search may step from the row's node to the column's."""
    kinds: Tensor
    identities: Tensor
    """(N,) 1 + the node's position in the training graph, or 0 for a node that is new."""
    actions: Tensor
    """(classes,) each class's node, or N if this graph lacks it."""
    links: Tensor
    """(2, classes, classes) the other actions that share an object with each, and that share a tool."""

    @classmethod
    def of(
        cls, graph: KnowledgeGraph, trained: KnowledgeGraph, labels: Sequence[str], device: str = "cpu"
    ) -> Self:
        leads_to = torch.zeros(len(graph), len(graph))
        leads_to[[edge.source for edge in graph.edges], [edge.target for edge in graph.edges]] = 1
        known = {graph.find(name): position + 1 for position, name in enumerate(trained.names)}
        identities = torch.tensor([known.get(position, 0) for position in range(len(graph))])
        kinds = torch.tensor([KINDS.index(node.kind) for node in graph.nodes])
        actions = torch.tensor(positions_in(graph, labels))
        things = torch.tensor(np.stack(graph.handled_by(labels))).float()
        links = ((things @ things.mT > 0) & ~torch.eye(len(labels), dtype=torch.bool)).float()
        links /= links.sum(2, keepdim=True).clamp(min=1).sqrt()
        return cls(*(tensor.to(device) for tensor in (leads_to, kinds, identities, actions, links)))


class Context(NamedTuple):
    vectors: Tensor
    """o, (B, most active nodes, width): a vector for each active node in the graph's order, then zeros."""
    reached: Tensor
    """(B, N) the step at which each node became active: 0 for a seed, -1 for never."""
    logits: Tensor
    """(B, T, N) f_I before its sigmoid, at each step."""
    candidates: Tensor
    """(B, T, N) c_C at each step."""
    strengths: Tensor
    """(B, N) a seed's score, the importance of a node that was expanded, and 0 for the others."""

    @property
    def counts(self) -> Tensor:
        """(B,) how many nodes are active."""
        return (self.reached >= 0).sum(1)


@dataclass(frozen=True)
class SearchSize:
    nodes: int
    width: int = 16
    lstm_width: int = 32
    """That of f_KG, which reads the context vectors."""
    steps: int = 3
    gamma: float = 0.5


class GraphSearch(nn.Module):
    def __init__(self, size: SearchSize, visual_width: int) -> None:
        super().__init__()
        self.steps, self.gamma, width = size.steps, size.gamma, size.width
        self.identity = nn.Embedding(size.nodes + 1, width, padding_idx=0)
        self.kind = nn.Embedding(len(KINDS), width)
        self.from_neighbours = nn.Linear(width, width)
        self.message = nn.Linear(width, width, bias=False)
        self.visual = nn.Linear(visual_width + width, width)
        self.f_i = _NodeNetwork(width, 1)
        self.f_c = _NodeNetwork(width, width)
        self.strength = nn.Parameter(torch.randn(2, width))
        # Until it has learnt otherwise the search expands everything, so that deep nodes get a loss too.
        nn.init.zeros_(self.f_i.out.weight)
        nn.init.ones_(self.f_i.out.bias)

    def forward(self, seeds: Tensor, visual: Tensor, graph: GraphTensors) -> Context:
        """``seeds`` (B, N) holds the scores of the first active nodes; ``visual`` is (B, visual width)."""
        linked = torch.maximum(graph.leads_to, graph.leads_to.T)
        nodes = self._describe(graph, linked)
        messages, weights = self.message(nodes), linked / linked.sum(1, keepdim=True).clamp(min=1).sqrt()

        def heard(strength: Tensor) -> Tensor:
            """What each node gets from its active neighbours."""
            return weights @ (strength[..., None] * messages)

        active = seeds > 0  # c_A^0 = f_OD(V)
        seen = seeds @ nodes / active.sum(1, keepdim=True).clamp(min=1).sqrt()
        scene = self.visual(torch.cat([visual, seen], 1))[:, None]
        reached, strength = active.long() - 1, seeds
        all_logits, all_candidates = [], []
        for step in range(1, self.steps + 1):
            candidates = (active.float() @ graph.leads_to > 0) & ~active
            logits = self.f_i(nodes, heard(strength), scene)[..., 0]
            expanded = candidates & (logits.sigmoid() > self.gamma)  # equation 2
            active = active | expanded
            reached = reached.masked_fill(expanded, step)
            strength = torch.where(expanded, logits.detach().sigmoid(), strength)
            all_logits.append(logits)
            all_candidates.append(candidates)

        # o = f_C(c_A^T), with each video's active nodes moved to the front.
        order = active.long().argsort(dim=1, descending=True, stable=True)[
            :, : max(int(active.sum(1).max()), 1)
        ]
        videos = torch.arange(len(seeds), device=seeds.device)[:, None]
        around = heard(strength) + torch.stack([seeds, strength], 2) @ self.strength
        chosen = nn.functional.embedding(order, nodes)  # unlike indexing, its gradient repeats exactly
        vectors = self.f_c(chosen, around[videos, order], scene) * active[videos, order, None]
        return Context(vectors, reached, torch.stack(all_logits, 1), torch.stack(all_candidates, 1), strength)

    def _describe(self, graph: GraphTensors, linked: Tensor) -> Tensor:
        """A vector for each node, from its kind, its neighbours and what was learnt about it."""
        own = self.identity(graph.identities) + self.kind(graph.kinds)
        return own + self.from_neighbours(linked @ own / linked.sum(1, keepdim=True).clamp(min=1))


class _NodeNetwork(nn.Module):
    """Two layers on a node, its active neighbours and the scene."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.node, self.scene, self.match = (nn.Linear(width, width) for _ in range(3))
        self.out = nn.Linear(width, outputs)

    def forward(self, nodes: Tensor, neighbours: Tensor, scene: Tensor) -> Tensor:
        hidden = self.node(nodes) + neighbours + self.scene(scene) + self.match(nodes) * scene
        return self.out(hidden.relu())
