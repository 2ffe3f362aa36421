"""The context stage: the graph search's vectors, cached, and the paths that it took."""

import hashlib

import numpy as np
import torch

from kgaa.models.graph_search import Context
from kgaa.pipeline.predictor import Predictor
from kgaa.storage.cache import Cache
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import Stored, read_or_compute
from kgaa.types import Observation


class ContextStage:
    def __init__(self, predictor: Predictor, cache: Cache | None) -> None:
        """A stream has no cache, since it never meets an observation twice."""
        self._predictor, self._graph, self._cache = predictor, predictor.graph, cache
        self._key = key_of(predictor.checkpoint.digest(), predictor.graph.to_list())

    def __call__(self, observation: Observation) -> Context:
        if self._cache is None:
            return self._predictor.search(observation)

        def search() -> Stored:
            context = self._predictor.search(observation)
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
