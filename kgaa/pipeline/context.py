"""The context stage: the graph search's vectors, cached, and the paths that it took."""

import hashlib

import numpy as np
import torch

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.graph_search import Context
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.storage.cache import Cache
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import Stored, read_or_compute


def context_of(observation: Observation, model: Model, cache: Cache | None) -> Context | None:
    """None for a model without a graph. A stream has no cache, since it never meets an observation twice."""
    if cache is None or model.network.architecture.search is None:
        return model.search(observation)

    def search() -> Stored:
        context = model.search(observation)
        assert context is not None
        return {name: tensor.numpy() for name, tensor in context._asdict().items()}, {}

    arrays = observation.times, observation.values, observation.seeds
    key = key_of(model.digest, [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])
    stored, _ = read_or_compute(cache.keyed_file("context", key), search)
    return Context(**{name: torch.from_numpy(array) for name, array in stored.items()})


def paths_of(context: Context, graph: KnowledgeGraph) -> tuple[tuple[str, ...], ...]:
    """The way from a seed to each node that the search added, the most important node first."""
    reached, logits = context.reached[0].numpy(), context.logits[0].numpy()
    importance = np.where(reached > 0, logits[(reached - 1).clip(0), np.arange(len(reached))], np.inf)
    parents: dict[int, list[int]] = {}
    for edge in graph.edges:
        if 0 <= reached[edge.source] < reached[edge.target]:
            parents.setdefault(edge.target, []).append(edge.source)

    def path(node: int) -> tuple[str, ...]:
        parent = max(parents.get(node, ()), key=lambda other: importance[other], default=None)
        return (*(() if parent is None else path(parent)), graph.names[node])

    return tuple(path(node) for node in np.argsort(-importance, kind="stable").tolist() if reached[node] > 0)
