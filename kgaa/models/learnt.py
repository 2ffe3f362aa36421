"""The recogniser that is learnt from labels: a linear function of each row's cues and their likeness."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kgaa.models.cues import CueMemory, Cues
from kgaa.models.evidence import Evidence, Sight, softmax
from kgaa.models.presence import Presence, PresenceMemory
from kgaa.types import Array, Features

_CHUNK = 1024
_WHOLE_ROW = 0.75


@dataclass(frozen=True, eq=False)
class Space:
    """The principal components of the training rows."""

    mean: Array
    basis: Array
    """(D, components) those of whole rows, and then any of their cells' mean."""
    scale: Array
    """The rows' root mean square distance from their mean."""
    examples: Array
    """Some of the training rows, in the components of whole rows."""

    def components(self, values: Array) -> Array:
        """In fp64 a row's do not depend on how many rows there are, so a stream gets a clip's."""
        return (values - self.mean.astype(float)) @ self._basis / self.scale

    def distances(self, values: Array, components: Array) -> Array:
        """(rows, examples) cosine distances."""
        mean, (examples, shift, lengths) = self.mean.astype(float), self._examples
        products = (values @ mean)[:, None] + (self.scale * components[:, : len(shift)] + shift) @ examples.T
        return 1 - products / (np.linalg.norm(values.astype(float), axis=1)[:, None] * lengths + 1e-30)

    @cached_property
    def _basis(self) -> Array:
        return self.basis.astype(float)

    @cached_property
    def _examples(self) -> tuple[Array, Array, Array]:
        mean, examples = self.mean.astype(float), self.scale * self.examples.astype(float)
        shift = mean @ self._basis[:, : examples.shape[1]]
        return (
            examples,
            shift,
            np.sqrt((mean @ mean + ((examples + 2 * shift) * examples).sum(axis=1)).clip(0)),
        )


class Projected(NamedTuple):
    components: Array
    sights: Array
    seconds: Array
    """Each row's, or 0 if it does not show the task. So idle time leaves no trace in the averages."""


class Memory(NamedTuple):
    end: float
    presence: PresenceMemory
    cues: CueMemory


@dataclass(frozen=True, eq=False)
class LearntRecogniser:
    knows_actions: ClassVar[bool] = True

    actions: tuple[str, ...]
    space: Space
    presence: Presence
    cues: Cues
    anchors: Array
    """Training rows' ``looks``, for a Gaussian kernel."""
    weight: Array
    """(cues + anchors + 1, 2 * actions) for the action under way, and then for the next."""

    @classmethod
    def from_tensors(
        cls, actions: tuple[str, ...], tensors: dict[str, Array], presence: Presence, cues: Cues
    ) -> Self:
        space = Space(*(tensors[field.name] for field in fields(Space)))
        return cls(actions, space, presence, cues, tensors["anchors"], tensors["weight"])

    def tensors(self) -> dict[str, Array]:
        space = {field.name: getattr(self.space, field.name) for field in fields(Space)}
        return space | {"anchors": self.anchors, "weight": self.weight}

    def description(self) -> dict[str, Any]:
        return {"kind": "learnt", "presence": asdict(self.presence), "cues": asdict(self.cues)}

    def read(self, features: Features, memory: Memory | None = None) -> tuple[Evidence, Memory]:
        rows, presence = self.projected(features, memory)
        logits, cues = self.logits(rows, memory.cues if memory else {})
        return self._evidence(features, logits, rows.sights), Memory(
            float(features.times[-1]), presence, cues
        )

    def whole(self, features: Features) -> Evidence:
        rows, _ = self.projected(features)
        logits, _ = self.logits(rows, {}, self.cues.scene(rows.components, rows.seconds))
        if len(rows.sights) > 1 and rows.sights[0] == Sight.STILL:
            rows.sights[0] = rows.sights[1]
        return self._evidence(features, logits, rows.sights)

    def projected(self, features: Features, memory: Memory | None = None) -> tuple[Projected, PresenceMemory]:
        seconds = np.diff(features.times, prepend=memory.end if memory else 0)
        whole, presence = seconds * (features.recipe.rate or 1) > _WHOLE_ROW, memory and memory.presence
        components, sights, presence = [], [], presence or PresenceMemory()
        for chunk in _chunks(len(seconds)):
            values = np.asarray(features.values[chunk], float)
            components.append(self.space.components(values))
            nearest = self.space.distances(values, components[-1]).min(axis=1)
            own, presence = self.presence(values, nearest, seconds[chunk], whole[chunk], presence)
            sights.append(own)
        joined = np.concatenate(sights)
        return Projected(np.concatenate(components), joined, seconds * (joined < Sight.STILL)), presence

    def cues_of(
        self, rows: Projected, memory: CueMemory, scene: Array | None = None
    ) -> Iterator[tuple[dict[str, Array], CueMemory]]:
        """A chunk of the rows at a time."""
        for chunk in _chunks(len(rows.seconds)):
            cues, memory = self.cues(rows.components[chunk], rows.seconds[chunk], memory, scene)
            yield cues, memory

    def logits(
        self, rows: Projected, memory: CueMemory, scene: Array | None = None
    ) -> tuple[Array, CueMemory]:
        logits = []
        for cues, later in self.cues_of(rows, memory, scene):
            logits.append(self.table(cues) @ self._weight)
            memory = later
        return np.concatenate(logits).astype(np.float32), memory

    def table(self, cues: dict[str, Array]) -> Array:
        """What ``weight`` multiplies."""
        return np.hstack([*cues.values(), self.likeness(cues), np.ones((len(cues["plain"]), 1))])

    def likeness(self, cues: dict[str, Array]) -> Array:
        return self.kernel(looks(cues))

    def kernel(self, rows: Array) -> Array:
        """(rows, anchors) it is as wide as the anchors are apart."""
        anchors, squares, width = self._kernel
        return np.exp(
            (2 * rows @ anchors.T - squares - (rows**2).sum(axis=1, keepdims=True)).clip(max=0) / width
        )

    @cached_property
    def _kernel(self) -> tuple[Array, Array, float]:
        anchors = self.anchors.astype(float)
        return anchors, (anchors**2).sum(axis=1), 2 * anchors.var(axis=0).sum() + 1e-12

    @cached_property
    def _weight(self) -> Array:
        return self.weight.astype(float)

    def _evidence(self, features: Features, logits: Array, sights: Array) -> Evidence:
        now, coming = np.split(logits, 2, axis=1)
        rest: dict[str, Any] = {"sights": sights, "coming": coming, "rows": features.values}
        return Evidence.of_features(self.actions, features, softmax(now), **rest)


def looks(cues: dict[str, Array]) -> Array:
    return np.hstack([cues["adapted"], cues["change"]])


def _chunks(count: int) -> list[slice]:
    return [slice(first, first + _CHUNK) for first in range(0, count, _CHUNK)]
