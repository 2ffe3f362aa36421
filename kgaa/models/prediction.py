"""What the network makes of one observation: the time remaining, and each action's probability over it."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kgaa.models.batch import Batch
from kgaa.models.decoding import Decoder, interpolated
from kgaa.models.graph_search import Context, GraphTensors
from kgaa.models.network import DenseNetwork, Network
from kgaa.models.observation import Observation
from kgaa.types import Array, Step


@dataclass(frozen=True, eq=False)
class Future:
    """Stretches of time without gaps, from the present to as far as the model looks."""

    actions: list[str]
    chances: Array
    probabilities: Array
    """(stretches, classes) of every action. What is missing from 1 is that the activity is over."""
    bounds: Array
    end: float
    """When the activity ends, as given or else as estimated."""
    decoder: Decoder

    def steps(self, until: float = np.inf) -> list[Step]:
        """A step is a run of one action. It is cut at ``until``, and its confidence is for what is left."""
        bounds, steps, first = self.bounds.clip(max=until), [], 0
        for action, run in groupby(self.actions):
            last = first + len(list(run))
            if bounds[first] < bounds[last]:
                chance = np.average(self.chances[first:last], weights=np.diff(bounds[first : last + 1]))
                confidence = float(self.decoder.confidence(chance))
                steps.append(Step(action, float(bounds[first]), float(bounds[last]), confidence))
            first = last
        return steps


class Curves(NamedTuple):
    edges: Array
    """Of some stretches, in seconds from now."""
    central: Array
    """(stretches, classes) for the middle one of the times remaining. A blend would end several times."""
    blended: Array
    """The same, allowing for all of them."""
    queried: Array | None = None
    """Each stretch's class, if the network decodes by itself."""


class Predicted:
    def __init__(
        self, network: Network, graph: GraphTensors, observation: Observation, context: Context | None
    ) -> None:
        self._network, self._graph, self._batch = network, graph, Batch.of([observation])
        self._context = context or network.search(self._batch, graph)
        self._prediction = network(self._batch, self._context)

    def left(self) -> Array:
        """Equally likely times remaining, rising."""
        logs = self._network.log_remaining(self._batch, self._context, self._prediction)
        return np.sort(logs[0].double().exp().numpy())

    def curves(self, left: Array, ticks: int) -> Curves:
        network, batch, middle = self._network, self._batch, left[len(left) // 2]
        reach = min(middle, network.architecture.span * (float(batch.now) + middle))
        if not isinstance(network, DenseNetwork):
            return self._queried(reach)
        times, futures = (np.arange(ticks) + 0.5) / ticks * reach, []
        for seconds in left:
            length = batch.now + float(seconds)
            logits = network.dense(batch, self._context, self._prediction, self._graph, length)
            curves = interpolated(
                logits[0].softmax(0).T.numpy(), network.f_dense.bin_centres, times / seconds
            )
            futures.append(curves * (times < seconds)[:, None])
        return Curves(np.linspace(0, reach, ticks + 1), futures[len(left) // 2], np.mean(futures, axis=0))

    def _queried(self, reach: float) -> Curves:
        """FUTR's decoding: each query's action up to the first NONE."""
        probabilities = self._prediction.actions[0].softmax(1)
        probabilities[0, -1] = 0  # there is at least one step
        actions = probabilities.argmax(1)
        before_none = (actions == probabilities.shape[1] - 1).cumsum(0) == 0
        ends = self._prediction.shares(before_none[None])[0].double().cumsum(0)
        path, chances, shares = (
            each[before_none].numpy() for each in (actions, probabilities, ends / ends[-1])
        )
        return Curves(reach * np.append(0, shares), chances[:, :-1], chances[:, :-1], path)
