"""A checkpoint at work: from an observation to the steps that follow. It reads no video and no cache."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch

from kgaa.errors import ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.decoding import TICKS, Decoder, interpolated
from kgaa.models.dense import BIN_EDGES
from kgaa.models.futr import Prediction
from kgaa.models.graph_search import Context, GraphTensors
from kgaa.models.kg_futr import Batch, Dimensions, KgFutr
from kgaa.models.recogniser import Recogniser, recognised_scores
from kgaa.pipeline.observation import Observer
from kgaa.storage.checkpoint import Checkpoint
from kgaa.types import Array, Features, Observation, Step

_BIN_CENTRES = (BIN_EDGES[1:] + BIN_EDGES[:-1]) / 2


@dataclass(frozen=True, eq=False)
class Future:
    """Stretches of time without gaps, from the present to as far as the model looks."""

    actions: list[str]
    chances: Array
    probabilities: Array
    """(stretches, classes) of every action. What is missing from 1 is that the activity is over."""
    bounds: Array
    length: float
    """The whole activity's, as given or else as estimated."""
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


def recognised_names(labels: tuple[str, ...], graph: KnowledgeGraph) -> tuple[str, ...]:
    """What each output of a first pass stands for."""
    return *labels, *(node.name for node in graph.of_kind("object"))


class Predictor:
    def __init__(
        self, checkpoint: Checkpoint, graph: KnowledgeGraph | None = None, name: str = "model"
    ) -> None:
        self.checkpoint, self.graph = checkpoint, graph or checkpoint.graph
        tensors, labels = checkpoint.tensors, checkpoint.labels
        try:
            # The network is small, so it stays on the CPU, where its results repeat exactly.
            with torch.random.fork_rng(devices=[]):
                self.network = KgFutr(Dimensions(**checkpoint.dimensions)).eval().requires_grad_(False)
            self.network.load_state_dict(
                {key: torch.tensor(array) for key, array in tensors["network"].items()}
            )
            self.decoder = Decoder(**tensors["decoder"], **checkpoint.decoding)  # type: ignore[arg-type]
            self._recogniser = Recogniser(**tensors["recogniser"]) if checkpoint.input == "features" else None
        except (TypeError, KeyError, RuntimeError) as error:
            raise ModelError(
                f"{name}: the weights do not fit model.json ({cause(error)}); copy it again"
            ) from error
        recognises = self._recogniser is not None
        self.observer = Observer(self.graph, checkpoint.graph, labels, self.network.size, recognises)
        self._tensors = GraphTensors.of(self.graph, checkpoint.graph, labels)

    def first_pass(self, features: Features) -> Features:
        """For a model that reads features, the same rows with its own class scores."""
        if self._recogniser is None:
            return features
        labels = self.checkpoint.labels
        # In fp64 a row's scores do not depend on how many rows there are, so a stream gets a clip's.
        logits = (features.values @ self._recogniser.weight.astype(float) + self._recogniser.bias).astype(
            np.float32
        )
        names = recognised_names(labels, self.checkpoint.graph)
        return replace(features, class_scores=recognised_scores(logits, len(labels)), classes=names)

    def search(self, observation: Observation) -> Context:
        return self.network.search(Batch.of([observation]), self._tensors)

    def future(
        self, observation: Observation, length: float | None = None, context: Context | None = None
    ) -> Future:
        """``length`` is the whole activity's, if it is known. ``context`` saves the graph search."""
        network, batch, now = self.network, Batch.of([observation]), float(observation.times[-1])
        if network.size.knowledge and context is None:
            context = self.search(observation)
        prediction = network(batch, context)
        if length is None:
            left = np.sort(network.log_remaining(batch, context, prediction)[0].double().exp().numpy())
        else:
            left = np.array([length - now])
        length = now + float(np.median(left))

        if network.size.dense_width:
            path, probabilities = self._dense_steps(batch, context, prediction, left)
            ends = np.arange(1, TICKS + 1) / TICKS
        else:
            path, probabilities, ends = _queried_steps(prediction)
        bounds = now + min(length - now, network.size.span * length) * np.append(0, ends)
        actions = [self.checkpoint.labels[action] for action in path.tolist()]
        chances = probabilities[np.arange(len(path)), path]
        return Future(actions, chances, probabilities, bounds, length, self.decoder)

    def _dense_steps(
        self, batch: Batch, context: Context | None, prediction: Prediction, left: Array
    ) -> tuple[Array, Array]:
        """The class at each tick and all probabilities. ``left`` has the equally likely times remaining.

        The steps are those for the middle one, since a blend of futures would end several times. Their
        probabilities allow for all.
        """
        now, middle = float(batch.now), len(left) // 2
        times, futures = (np.arange(TICKS) + 0.5) / TICKS * left[middle], []
        for seconds in left:
            logits = self.network.dense(batch, context, prediction, self._tensors, batch.now + float(seconds))
            bins = logits[0].softmax(0).T.numpy()
            futures.append(interpolated(bins, _BIN_CENTRES, times / seconds) * (times < seconds)[:, None])
        path = self.decoder.path(futures[middle], now / (now + left[middle]), length_known=len(left) == 1)
        return path, np.mean(futures, axis=0)


def _queried_steps(prediction: Prediction) -> tuple[Array, Array, Array]:
    """FUTR's decoding: each query's action up to the first NONE, all probabilities, and where it ends."""
    probabilities = prediction.actions[0].softmax(1)
    probabilities[0, -1] = 0  # there is at least one step
    actions = probabilities.argmax(1)
    before_none = (actions == probabilities.shape[1] - 1).cumsum(0) == 0
    ends = prediction.shares(before_none[None])[0].double().cumsum(0)
    actions, probabilities, ends = (each[before_none] for each in (actions, probabilities, ends / ends[-1]))
    return actions.numpy(), probabilities[:, :-1].numpy(), ends.numpy()
