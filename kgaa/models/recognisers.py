"""Recognisers: a backbone's rows or a detector's boxes in, evidence out."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.evidence import Evidence
from kgaa.types import AGREEMENT_SECONDS, Array, Detections, Features, agreed

PRETRAINED_WEIGHT = 0.6


class Recogniser(Protocol):
    """A row's scores depend on that row alone, so a stream may give its rows a few at a time."""

    knows_actions: ClassVar[bool]
    """Whether its first columns are a probability for each of the model's actions."""

    def __call__(self, features: Features) -> Evidence: ...


@dataclass(frozen=True, eq=False)
class LinearRecogniser:
    """A linear probe, learnt from labels. After the actions it says whether the activity uses each object."""

    knows_actions: ClassVar[bool] = True

    actions: tuple[str, ...]
    objects: tuple[str, ...]
    weight: Array
    """(D, actions + objects)"""
    bias: Array

    def __call__(self, features: Features) -> Evidence:
        logits, source = self.logits(features.values), features.recipe.model
        return self.evidence(logits, features.times, features.middles, source=source, rows=features.values)

    def logits(self, values: Array) -> Array:
        """In fp64 a row's logits do not depend on how many rows there are, so a stream gets a clip's."""
        return (values @ self.weight.astype(float) + self.bias).astype(np.float32)

    def evidence(self, logits: Array, ends: Array, instants: Array, **rest: Any) -> Evidence:
        """A softmax over the actions, and a sigmoid for each object."""
        actions, objects = np.split(logits, [len(self.actions)], axis=1)
        odds = np.exp(actions - actions.max(axis=1, keepdims=True))
        scores = [odds / odds.sum(axis=1, keepdims=True), 0.5 + 0.5 * np.tanh(objects / 2)]
        return Evidence.of_rows(self.actions + self.objects, ends, instants, np.hstack(scores), **rest)


@dataclass(frozen=True, eq=False)
class AliasRecogniser:
    """The backbone's own class scores, for the classes that the graph has a name or an alias for."""

    knows_actions: ClassVar[bool] = False

    graph: KnowledgeGraph
    weight: float

    def __call__(self, features: Features) -> Evidence:
        known = [number for number, name in enumerate(features.classes) if self.graph.find(name) is not None]
        return Evidence.of_rows(
            tuple(features.classes[number] for number in known),
            features.times,
            features.middles,
            features.class_scores[:, known].astype(np.float32),
            weight=self.weight,
            source=features.recipe.model,
        )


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
