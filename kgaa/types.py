"""The values that flow through kgaa. Times are seconds from the clip's start; intervals are half-open."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Progress = Callable[[str, int, int], None]
"""Told ``(task, done, total)`` as long work goes on. ``total`` is 0 when it is not known."""

Picture = Callable[[int | None], Array]
"""A frame that becomes RGB on demand: upright, with square pixels, and with the short side given, if any."""

TIME_TOLERANCE = 0.001
"""Containers round timestamps to milliseconds, so a frame this much after a time counts as on it."""

AGREEMENT_SECONDS = 0.5
"""Two sightings closer than this are one look at the scene, not two."""


_FEATURE_COLUMNS = "values", "times", "class_scores"
_BOX_COLUMNS = "times", "labels", "scores", "boxes"


def _by_column(tables: list[Any], names: tuple[str, ...], combine: Callable[..., Array]) -> Any:
    return replace(tables[0], **{name: combine(*(getattr(each, name) for each in tables)) for name in names})


def no_progress(task: str, done: int, total: int) -> None:
    """The progress callback for callers that want none."""


@dataclass(frozen=True)
class Video:
    """A video file, known by its content."""

    path: Path
    digest: str
    duration: float
    damage: str | None
    """Why the file cannot be read past ``duration``, if it should have gone on."""
    signature: tuple[int, ...]
    """The file's size and times when it was hashed."""
    treatment: str = ""
    """What is done to its pictures besides decoding, such as for HDR."""


@dataclass(frozen=True)
class Recipe:
    """What a stage's output means. Outputs can be mixed only if their recipes are equal."""

    model: str
    weights: str
    """A hash of the weights' content."""
    preprocessing: str
    rate: float | None = None
    window: float | None = None
    """The seconds that a row stands for: a window of I3D-R50, or the frame at the centre of Inception's."""
    prompt: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{**stored, "prompt": tuple(stored["prompt"])})

    def __str__(self) -> str:
        rate = f", {self.rate:g} rows a second" if self.rate else ""
        weights = f"weights {self.weights[:8]}, " if self.weights else ""
        return f"{self.model} ({weights}{self.preprocessing}{rate})"


@dataclass(frozen=True, eq=False)
class Features:
    """One row for each window of a video."""

    values: Array
    """(T, D) float32."""
    times: Array
    """(T,) the end of the time that each row stands for. Only Inception's rows see further, by ten frames."""
    class_scores: Array
    """(T, C) the backbone's probability for each of ``classes``."""
    classes: tuple[str, ...]
    recipe: Recipe

    def first(self, count: int) -> Self:
        return _by_column([self], _FEATURE_COLUMNS, lambda column: column[:count])

    def then(self, later: Self) -> Self:
        return _by_column([self, later], _FEATURE_COLUMNS, lambda *columns: np.concatenate(columns))


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects found in a video, as columns with one entry for each box."""

    times: Array
    labels: Array
    """The graph's name for each object."""
    scores: Array
    boxes: Array
    """(N, 4) left, top, right and bottom, in pixels of the upright picture."""
    inspected: Array
    """Every time that was looked at, whether or not anything was found."""
    recipe: Recipe

    def __len__(self) -> int:
        return len(self.times)

    def before(self, seconds: float) -> Self:
        boxes = _by_column([self], _BOX_COLUMNS, lambda column: column[self.times < seconds])
        return replace(boxes, inspected=self.inspected[self.inspected < seconds])

    def then(self, *later: Self) -> Self:
        return _by_column([self, *later], (*_BOX_COLUMNS, "inspected"), lambda *parts: np.concatenate(parts))

    @cached_property
    def by_frame(self) -> tuple[tuple[str, ...], Array]:
        """The names found, and the best score of each in each inspected frame: (frames, names)."""
        names, columns = np.unique(self.labels, return_inverse=True)
        table = np.zeros((len(self.inspected), len(names)), np.float32)
        np.maximum.at(table, (np.searchsorted(self.inspected, self.times), columns), self.scores)
        return tuple(names.tolist()), table

    @cached_property
    def confirmed(self) -> dict[str, float]:
        """The objects that frames agree on, with their mean scores, best first.

        Frames agree when an object is found in two of them at least half a second apart, and in at
        least half of the frames inspected from the one to the other.
        """
        names, table = self.by_frame
        found = table > 0
        lead = np.cumsum(np.where(found, 1, -1), axis=0)  # hits minus misses so far
        lowest_before_a_hit = np.minimum.accumulate(np.where(found, lead - 1, np.inf), axis=0)
        earlier = np.searchsorted(self.inspected, self.inspected - AGREEMENT_SECONDS + 1e-6) - 1
        agree = found & (earlier >= 0)[:, None] & (lead >= lowest_before_a_hit[earlier])
        means = table.sum(axis=0) / found.sum(axis=0).clip(1)
        agreed = agree.sum(axis=0) > 0
        return {names[i]: float(means[i]) for i in np.argsort(-means, kind="stable") if agreed[i]}

    def to_dict(self) -> dict[str, Any]:
        """The detections as ``detect-objects --json`` prints them."""
        columns = (column.tolist() for column in (self.times, self.labels, self.scores, self.boxes))
        return {
            "detector": self.recipe.model,
            "objects": list(self.confirmed),
            "inspected": self.inspected.tolist(),
            "detections": [
                {"time": time, "label": label, "score": round(score, 4), "box": [round(x, 1) for x in box]}
                for time, label, score, box in zip(*columns, strict=True)
            ],
        }


@dataclass(frozen=True)
class Segment:
    """An action that is known to have happened."""

    action: str
    start: float
    end: float


@dataclass(frozen=True)
class Step(Segment):
    """An action that is forecast."""

    confidence: float
    """The probability that this action is really under way, at a moment between ``start`` and ``end``."""


@dataclass(frozen=True, eq=False)
class Observation:
    """All that is known at one instant."""

    times: Array
    """(T,) the end of each row's window; the last is the instant itself."""
    values: Array
    """(T, D) what the encoder reads."""
    seeds: Array
    """(nodes,) the score of each node that starts the graph search, and 0 for the others."""
    objects: tuple[str, ...]


@dataclass(frozen=True)
class Forecast:
    """The steps expected in ``[observed, observed + horizon)``, and what they rest on."""

    observed: float
    horizon: float
    steps: tuple[Step, ...] = ()
    objects: tuple[str, ...] = ()
    """The objects that were stated, then those that frames agreed on."""
    paths: tuple[tuple[str, ...], ...] = ()
    """For each concept, the nodes that the search went through, from the evidence to the concept."""
    models: dict[str, str] = field(default_factory=dict)
    reason: str | None = None
    """Why there are no steps."""
    length: float | None = None
    """The length of the whole activity, as given by alpha or else as estimated."""

    @property
    def concepts(self) -> tuple[str, ...]:
        """The nodes that the graph search reached from the evidence, most important first."""
        return tuple(path[-1] for path in self.paths)

    def to_dict(self) -> dict[str, Any]:
        """The forecast as ``anticipate --json`` prints it."""
        return {
            "observed": self.observed,
            "horizon": self.horizon,
            "steps": [asdict(step) for step in self.steps],
            "objects": list(self.objects),
            "concepts": list(self.concepts),
            "models": dict(self.models),
            "reason": self.reason,
        }


@dataclass(frozen=True)
class LiveForecast(Forecast):
    age: float = 0.0
    """The seconds from the closing of its window until it was ready."""

    @property
    def starts_in(self) -> list[float]:
        """The seconds until each step, from when it was ready. 0 is under way."""
        return [round(max(step.start - self.observed - self.age, 0), 3) for step in self.steps]

    def to_dict(self) -> dict[str, Any]:
        """The forecast as ``watch --json`` prints it."""
        return super().to_dict() | {"age": self.age, "starts_in": self.starts_in}


@dataclass(frozen=True)
class CacheUsage:
    """The room that one recipe's results, or one kind of file, take in the cache."""

    stage: str
    description: str
    videos: int
    files: int
    bytes: int
