"""The context stage: the graph search's vectors, cached, and the paths that it took."""

import hashlib

import numpy as np
import torch

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.graph_search import Context, GraphTensors
from kgaa.models.kg_futr import Batch, KgFutr
from kgaa.storage.cache import Cache
from kgaa.storage.checkpoint import Checkpoint
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import Stored, read_or_compute
from kgaa.types import Observation


class ContextStage:
    def __init__(self, model: KgFutr, checkpoint: Checkpoint, graph: KnowledgeGraph, cache: Cache) -> None:
        self._model, self._graph, self._cache = model, graph, cache
        self._tensors = GraphTensors.of(graph, checkpoint.graph)
        self._key = key_of(checkpoint.digest(), graph.to_list())

    def __call__(self, observation: Observation) -> Context:
        def search() -> Stored:
            context = self._model.search(Batch.of([observation]), self._tensors)
            return {name: tensor.numpy() for name, tensor in context._asdict().items()}, {}

        arrays = observation.times, observation.values, observation.seeds
        key = key_of(self._key, [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])
        stored, _ = read_or_compute(self._cache.keyed_file("context", key), search)
        return Context(**{name: torch.from_numpy(array) for name, array in stored.items()})

    def paths(self, context: Context) -> tuple[tuple[str, ...], ...]:
        """The way from a seed to each node that the search added, the most important node first."""
        reached, logits = context.reached[0].numpy(), context.logits[0].numpy()
        importance = np.where(reached > 0, logits[(reached - 1).clip(0), np.arange(len(reached))], np.inf)
        parents: dict[int, list[int]] = {}
        for edge in self._graph.edges:
            if 0 <= reached[edge.source] < reached[edge.target]:
                parents.setdefault(edge.target, []).append(edge.source)

        def path(node: int) -> tuple[str, ...]:
            parent = max(parents.get(node, ()), key=lambda other: importance[other], default=None)
            return (*(() if parent is None else path(parent)), self._graph.names[node])

        return tuple(
            path(node) for node in np.argsort(-importance, kind="stable").tolist() if reached[node] > 0
        )
