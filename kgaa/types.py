"""The values that flow through kgaa. Times are seconds from the clip's start; intervals are half-open."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, dict[str, Array]]
StrPath = str | PathLike[str]

Progress = Callable[[str, int, int], None]
"""Told ``(task, done, total)`` as long work goes on. ``total`` is 0 when it is not known."""

Picture = Callable[[int | None], Array]
"""A frame that becomes RGB on demand: upright, with square pixels, and with the short side given, if any."""

TIME_TOLERANCE = 0.001
"""Containers round timestamps to milliseconds, so a frame this much after a time counts as on it."""

AGREEMENT_SECONDS = 0.5
"""Two frames closer than this are one look at the scene, not two."""

MAX_FPS = 1000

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
    preprocessing: dict[str, float | str] = field(default_factory=dict, hash=False)
    """The model's own settings that shape its output, such as a crop. They are compared, never read."""
    rate: float | None = None
    """Rows a second."""
    window: float | None = None
    """The seconds before a row's end that it stands for. Another tool's files do not say."""
    fps: float | None = None
    """The rate at which the video is read, for a backbone that takes every frame."""
    lookahead: float = 0.0
    """The seconds past its end that a row sees, unless the observation stops sooner."""
    prompt: tuple[str, ...] = ()
    width: int | None = None
    """For another tool's feature files, the values in a row."""
    sample: str | None = None
    """For another tool's feature files, the name of the one whose hash is ``weights``."""

    def __str__(self) -> str:
        details = [
            self.weights and f"weights {self.weights[:8]}",
            *(f"{name.replace('_', ' ')} {value}" for name, value in self.preprocessing.items()),
            self.width and f"{self.width} values a row, as in {self.sample}",
            self.fps and f"read at {self.fps:.5g} fps",
            self.rate and f"{self.rate:g} rows a second",
        ]
        return f"{self.model} ({', '.join(str(detail) for detail in details if detail)})"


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

    def part(self, first: int, last: int | None = None) -> Self:
        return _by_column([self], _FEATURE_COLUMNS, lambda column: column[first:last])

    @property
    def middles(self) -> Array:
        """(T,) the instant that each row shows."""
        window = self.recipe.window or 1 / (self.recipe.rate or 1)
        return (self.times + (self.times - window).clip(0)) / 2


def rows_by(ends: Array, until: float) -> int:
    """How many of the rows with these rising ends are known at ``until``."""
    return int(np.searchsorted(ends, until + 1e-6))


def agreed(inspected: Array, scores: Array, apart: float) -> Array:
    """The columns of (frames, objects) ``scores`` that frames agree on, by falling mean score.

    Frames agree when an object is found in two of them at least ``apart`` seconds apart, and in at least
    half of the frames inspected from the one to the other.
    """
    found = scores > 0
    lead = np.cumsum(np.where(found, 1, -1), axis=0)  # hits minus misses so far
    lowest_before_a_hit = np.minimum.accumulate(np.where(found, lead - 1, np.inf), axis=0)
    earlier = np.searchsorted(inspected, inspected - apart + 1e-6) - 1
    agree = (found & (earlier >= 0)[:, None] & (lead >= lowest_before_a_hit[earlier])).sum(axis=0) > 0
    order = np.argsort(-mean_where_found(scores), kind="stable")
    return order[agree[order]]


def mean_where_found(scores: Array) -> Array:
    """Each column's mean over the rows in which it is not 0."""
    return scores.sum(axis=0) / (scores > 0).sum(axis=0).clip(1)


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

    def between(self, start: float, end: float) -> Self:
        found, inspected = ((start <= times) & (times < end) for times in (self.times, self.inspected))
        boxes = _by_column([self], _BOX_COLUMNS, lambda column: column[found])
        return replace(boxes, inspected=self.inspected[inspected])

    def before(self, seconds: float) -> Self:
        return self.between(0, seconds)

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
        """The objects that frames agree on, with their mean scores, best first."""
        names, table = self.by_frame
        means = mean_where_found(table)
        return {names[i]: float(means[i]) for i in agreed(self.inspected, table, AGREEMENT_SECONDS)}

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
    """An action that is forecast, or that ``segment`` found."""

    confidence: float
    """The probability that this action is really under way, at a moment between ``start`` and ``end``."""


State = Literal["working", "idle", "finished", "unknown"]


@dataclass(frozen=True)
class Seen:
    """What the newest row looks like by itself, whatever came before."""

    action: str
    probability: float


@dataclass(frozen=True)
class Now:
    """The step under way."""

    action: str
    since: float
    probability: float


@dataclass(frozen=True)
class Next:
    """A step that may be the first after the one under way."""

    action: str
    probability: float
    starts_in: tuple[float, ...]
    """The seconds until the next step begins, at 10, 50 and 90 %."""


@dataclass(frozen=True)
class Alert:
    kind: str
    """``skipped``, which becomes ``out_of_order`` if the step is done later."""
    action: str
    at: float


@dataclass(frozen=True)
class Task:
    name: str
    probability: float


@dataclass(frozen=True)
class Situation:
    """What the tracker says at one instant. A ``Forecast`` has these fields too."""

    state: State = "unknown"
    run: int = 1
    now: Now | None = None
    done: tuple[Segment, ...] = ()
    next: tuple[Next, ...] = ()
    alerts: tuple[Alert, ...] = ()
    seen: Seen | None = None

    def steps(self, until: float) -> tuple[Segment, ...]:
        """Those that are done, and the one under way as far as ``until``."""
        return (*self.done, Segment(self.now.action, self.now.since, until)) if self.now else self.done


@dataclass(frozen=True)
class Forecast:
    """What is happening, the steps expected in ``[observed, observed + horizon)``, and what they rest on."""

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
    """The length of the whole run, as given by alpha or else as estimated."""
    state: State = "unknown"
    run: int = 1
    """Which performance of the task this is."""
    task: tuple[Task, ...] = ()
    """The likeliest tasks, if the graph names any."""
    now: Now | None = None
    done: tuple[Segment, ...] = ()
    next: tuple[Next, ...] = ()
    remaining: tuple[float, ...] | None = None
    """The seconds to the end of the run, at 10, 50 and 90 %."""
    alerts: tuple[Alert, ...] = ()
    seen: Seen | None = None

    @property
    def concepts(self) -> tuple[str, ...]:
        """The nodes that the graph search reached from the evidence, most important first."""
        return tuple(path[-1] for path in self.paths)

    def to_dict(self) -> dict[str, Any]:
        """The forecast as ``anticipate --json`` prints it."""
        return {
            "observed": self.observed,
            "horizon": self.horizon,
            "state": self.state,
            "run": self.run,
            "task": [asdict(task) for task in self.task],
            "now": self.now and asdict(self.now),
            "done": [asdict(step) for step in self.done],
            "next": [asdict(step) | {"starts_in": list(step.starts_in)} for step in self.next],
            "remaining": self.remaining and list(self.remaining),
            "alerts": [asdict(alert) for alert in self.alerts],
            "seen": self.seen and asdict(self.seen),
            "steps": [asdict(step) for step in self.steps],
            "objects": list(self.objects),
            "concepts": list(self.concepts),
            "models": dict(self.models),
            "reason": self.reason,
        }


@dataclass(frozen=True)
class LiveForecast(Forecast):
    age: float = 0.0
    """The seconds from the closing of its window until it was ready. For a file it is 0."""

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
