"""Recognisers: a backbone's rows or a detector's boxes in, evidence out."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.evidence import Evidence, softmax
from kgaa.types import AGREEMENT_SECONDS, Array, Detections, Features, agreed

PRETRAINED_WEIGHT = 0.6


class Recogniser(Protocol):
    knows_actions: ClassVar[bool]
    """Whether its first columns are a probability for each of the model's actions."""

    def read(self, features: Features, memory: Any = None) -> tuple[Evidence, Any]:
        """Each row's scores from that row and those before, and the ``memory`` to read later rows with."""

    def whole(self, features: Features) -> Evidence:
        """A whole video's, in which later rows may count too."""


@dataclass(frozen=True, eq=False)
class LinearRecogniser:
    """The linear probe of checkpoints before format 3. After the actions it scores the objects in use."""

    knows_actions: ClassVar[bool] = True

    actions: tuple[str, ...]
    objects: tuple[str, ...]
    weight: Array
    """(D, actions + objects)"""
    bias: Array

    def read(self, features: Features, memory: None = None) -> tuple[Evidence, None]:
        return self.whole(features), None

    def whole(self, features: Features) -> Evidence:
        logits = (features.values @ self.weight.astype(float) + self.bias).astype(np.float32)
        actions, objects = np.split(logits, [len(self.actions)], axis=1)
        scores = np.hstack([softmax(actions), 0.5 + 0.5 * np.tanh(objects / 2)])
        return Evidence.of_features(self.actions + self.objects, features, scores, rows=features.values)


@dataclass(frozen=True, eq=False)
class AliasRecogniser:
    """The backbone's own class scores, for the classes that the graph has a name or an alias for."""

    knows_actions: ClassVar[bool] = False

    graph: KnowledgeGraph
    weight: float

    def read(self, features: Features, memory: None = None) -> tuple[Evidence, None]:
        return self.whole(features), None

    def whole(self, features: Features) -> Evidence:
        known = [number for number, name in enumerate(features.classes) if self.graph.find(name) is not None]
        names, scores = tuple(features.classes[number] for number in known), features.class_scores[:, known]
        return Evidence.of_features(names, features, scores.astype(np.float32), weight=self.weight)


@dataclass(frozen=True)
class ObjectRecogniser:
    """The objects that frames agree on. A detector is confident about absent objects, in single frames."""

    weight: float = PRETRAINED_WEIGHT
    agreement_seconds: float = AGREEMENT_SECONDS

    def __call__(self, detections: Detections, until: float) -> Evidence:
        return self.evidence(*detections.by_frame, detections.inspected, until, detections.recipe.model)

    def evidence(
        self, objects: tuple[str, ...], scores: Array, inspected: Array, until: float, source: str = ""
    ) -> Evidence:
        """From each object's best score in each ``inspected`` frame, which stands until the next."""
        confirmed = agreed(inspected, scores, self.agreement_seconds)
        names, ends = tuple(objects[column] for column in confirmed), np.append(inspected, until)[1:]
        return Evidence(names, inspected, ends, inspected, scores[:, confirmed], self.weight, source)


def objects_of(graph: KnowledgeGraph) -> tuple[str, ...]:
    return tuple(node.name for node in graph.of_kind("object"))
