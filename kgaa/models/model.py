"""A checkpoint at work: its recognisers, observer, tracker, network and decoder."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import torch

from kgaa.errors import ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.batch import Batch
from kgaa.models.decoding import Decoder, DecoderSettings, interpolated
from kgaa.models.futr import Prediction
from kgaa.models.graph_search import Context, GraphTensors
from kgaa.models.network import Architecture, DenseNetwork
from kgaa.models.observation import Observation, Observer, ObserverSettings
from kgaa.models.recognisers import (
    AliasRecogniser,
    LinearRecogniser,
    ObjectRecogniser,
    Recogniser,
    objects_of,
)
from kgaa.models.tracker import Tracker, TrackerSettings
from kgaa.storage.checkpoint import Checkpoint, pinned
from kgaa.storage.files import key_of
from kgaa.types import Array, Step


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


class Model:
    """``graph`` may be an edited one, in place of the checkpoint's own."""

    def __init__(
        self, checkpoint: Checkpoint, graph: KnowledgeGraph | None = None, name: str = "model"
    ) -> None:
        self.checkpoint, self.labels, self.name = checkpoint, checkpoint.labels, name
        self.graph = graph = graph or checkpoint.graph
        tensors, detection = checkpoint.tensors, checkpoint.detection
        try:
            # The network is small, so it stays on the CPU, where its results repeat exactly.
            with torch.random.fork_rng(devices=[]):
                self.network = Architecture.from_dict(checkpoint.dimensions).build()
            self.network.eval().requires_grad_(False)
            self.network.load_state_dict(
                {key: torch.tensor(each) for key, each in tensors["network"].items()}
            )
            self.decoder = Decoder(
                **tensors["decoder"], settings=pinned(DecoderSettings, checkpoint.decoding)
            )
            self.recogniser = _recogniser(checkpoint, graph)
            self.object_recogniser = pinned(ObjectRecogniser, detection["recogniser"]) if detection else None
            observing = pinned(ObserverSettings, checkpoint.observer)
            tracking = pinned(TrackerSettings, checkpoint.tracker)
        except (TypeError, KeyError, RuntimeError) as error:
            raise ModelError(
                f"{name}: the weights do not fit model.json ({cause(error)}); copy it again"
            ) from error
        self.observer = Observer(graph, checkpoint.graph, self.labels, observing)
        self.tracker = Tracker(graph, self.labels, self.knows_actions, tracking)
        self._tensors = GraphTensors.of(graph, checkpoint.graph, self.labels)

    @cached_property
    def digest(self) -> str:
        """A hash of the checkpoint and the graph in use."""
        return key_of(self.checkpoint.digest(), self.graph.to_list())

    @property
    def knows_actions(self) -> bool:
        """Whether it has learnt what its actions look like."""
        return self.recogniser is not None and self.recogniser.knows_actions

    def search(self, observation: Observation) -> Context | None:
        return self.network.search(Batch.of([observation]), self._tensors)

    def future(
        self, observation: Observation, length: float | None = None, context: Context | None = None
    ) -> Future:
        """``length`` is the whole activity's, if it is known. ``context`` saves the graph search."""
        network, batch, now = self.network, Batch.of([observation]), observation.now
        context = context or self.search(observation)
        prediction = network(batch, context)
        if length is None:
            left = np.sort(network.log_remaining(batch, context, prediction)[0].double().exp().numpy())
        else:
            left = np.array([length - now])
        length = now + float(np.median(left))

        if isinstance(network, DenseNetwork):
            path, probabilities, ends = self._dense_steps(network, batch, context, prediction, left)
        else:
            path, probabilities, ends = _queried_steps(prediction)
        bounds = now + min(length - now, network.architecture.span * length) * np.append(0, ends)
        actions = [self.labels[action] for action in path.tolist()]
        chances = probabilities[np.arange(len(path)), path]
        return Future(actions, chances, probabilities, bounds, length, self.decoder)

    def _dense_steps(
        self,
        network: DenseNetwork,
        batch: Batch,
        context: Context | None,
        prediction: Prediction,
        left: Array,
    ) -> tuple[Array, Array, Array]:
        """Each tick's class, all probabilities, and its end. ``left`` has the equally likely times remaining.

        The steps are those for the middle one, since a blend of futures would end several times. Their
        probabilities allow for all.
        """
        now, middle, ticks = float(batch.now), len(left) // 2, self.decoder.settings.ticks
        times, futures = (np.arange(ticks) + 0.5) / ticks * left[middle], []
        for seconds in left:
            logits = network.dense(batch, context, prediction, self._tensors, batch.now + float(seconds))
            bins = logits[0].softmax(0).T.numpy()
            curves = interpolated(bins, network.f_dense.bin_centres, times / seconds)
            futures.append(curves * (times < seconds)[:, None])
        path = self.decoder.path(futures[middle], now / (now + left[middle]), length_known=len(left) == 1)
        return path, np.mean(futures, axis=0), np.arange(1, ticks + 1) / ticks


def _recogniser(checkpoint: Checkpoint, graph: KnowledgeGraph) -> Recogniser | None:
    match checkpoint.recogniser:
        case None:
            return None
        case {"kind": "linear"}:
            objects = objects_of(checkpoint.graph)
            return LinearRecogniser(checkpoint.labels, objects, **checkpoint.tensors["recogniser"])
        case {"kind": "aliases", "weight": weight}:
            return AliasRecogniser(graph, weight)
    raise KeyError(f"no recogniser is {checkpoint.recogniser}")


def _queried_steps(prediction: Prediction) -> tuple[Array, Array, Array]:
    """FUTR's decoding: each query's action up to the first NONE, all probabilities, and where it ends."""
    probabilities = prediction.actions[0].softmax(1)
    probabilities[0, -1] = 0  # there is at least one step
    actions = probabilities.argmax(1)
    before_none = (actions == probabilities.shape[1] - 1).cumsum(0) == 0
    ends = prediction.shares(before_none[None])[0].double().cumsum(0)
    actions, probabilities, ends = (each[before_none] for each in (actions, probabilities, ends / ends[-1]))
    return actions.numpy(), probabilities[:, :-1].numpy(), ends.numpy()
