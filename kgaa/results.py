"""The values that evaluation, explanation and suggestion give, and that reports take."""

from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kgaa.types import Alert, Array, Forecast, Segment, Step

METRICS = ("moc", "accuracy", "edit", "next_action", "steps", "true_steps")


@dataclass(frozen=True)
class Score:
    """One system's figures on one split, at one alpha and beta."""

    system: str
    length_given: bool | None
    """Whether it was told each video's true length. None if that makes no difference or is not known."""
    split: int | None
    alpha: float
    beta: float
    figures: dict[str, float]
    """By metric. One that has nothing to count is left out."""


@dataclass(frozen=True)
class VideoScore:
    """One forecast of the system under test, beside the whole video's truth."""

    video: str
    alpha: float
    accuracy: float
    """The share of the forecast's frames that is right."""
    truth: tuple[Segment, ...]
    forecast: tuple[Segment, ...]


@dataclass(frozen=True)
class Following:
    """How well a model follows the test videos of all splits, live and as a whole."""

    figures: dict[str, float | None]
    """Shares are in %. A figure with nothing to count is None."""
    actions: tuple[str, ...]
    """The last is idle time."""
    confusion: tuple[tuple[float, ...], ...]
    """The seconds of each true action, by the action that was said to be under way."""
    alerts: dict[str, tuple[Alert, ...]]
    """By video, each that was raised."""

    def to_dict(self) -> dict[str, Any]:
        alerts = {video: list(map(asdict, own)) for video, own in self.alerts.items()}
        return {
            **self.figures,
            "actions": list(self.actions),
            "confusion": list(map(list, self.confusion)),
            "alerts": alerts,
        }


@dataclass(frozen=True)
class Evaluation:
    dataset: str
    input: str
    scores: tuple[Score, ...]
    calibration_errors: dict[tuple[str, bool | None], float]
    """For each system that gives a confidence, over all forecast frames of all splits and alphas together."""
    videos: tuple[VideoScore, ...] = ()
    following: Following | None = None
    """For a model that reads the picture."""

    @property
    def systems(self) -> list[tuple[str, bool | None]]:
        return list(dict.fromkeys((score.system, score.length_given) for score in self.scores))

    def values_of(self, name: str) -> list[Any]:
        """The splits, the alphas or the betas."""
        return list(dict.fromkeys(getattr(score, name) for score in self.scores))

    def mean(
        self,
        metric: str = "moc",
        system: str = "model",
        length_given: bool | None = True,
        alpha: float | None = None,
        beta: float | None = None,
    ) -> tuple[float, float] | None:
        """The mean and standard deviation over splits. Alphas and betas are averaged unless named."""
        by_split: dict[int | None, list[float]] = {}
        for score in self.scores:
            chosen = score.system == system and score.length_given in (None, length_given)
            if (
                chosen
                and alpha in (None, score.alpha)
                and beta in (None, score.beta)
                and metric in score.figures
            ):
                by_split.setdefault(score.split, []).append(score.figures[metric])
        means = [np.mean(values) for values in by_split.values()]
        return (float(np.mean(means)), float(np.std(means, ddof=len(means) > 1))) if means else None

    def to_dict(self) -> dict[str, Any]:
        """The evaluation as ``evaluate --json`` prints it."""

        def row(system: str, given: bool | None, **cell: float) -> dict[str, Any]:
            found = {metric: self.mean(metric, system, given, **cell) for metric in METRICS}
            means, spreads = (
                {name: pair and round(pair[i], 4) for name, pair in found.items()} for i in (0, 1)
            )
            return {"system": system, "length_given": given, **cell, **means, "spread": spreads}

        cells = [
            {"alpha": alpha, "beta": beta}
            for alpha in self.values_of("alpha")
            for beta in self.values_of("beta")
        ]
        return {
            "dataset": self.dataset,
            "input": self.input,
            "splits": self.values_of("split"),
            "following": self.following and self.following.to_dict(),
            "means": [
                row(*system) | {"calibration_error": self.calibration_errors.get(system)}
                for system in self.systems
            ],
            "results": [row(*system, **cell) for system in self.systems for cell in cells],
            "by_split": [
                {name: value for name, value in vars(score).items() if name != "figures"} | score.figures
                for score in self.scores
            ],
        }


@dataclass(frozen=True)
class Segmentation:
    """A whole video's steps, without idle time."""

    video: Path
    steps: tuple[Step, ...] = ()
    confidence: float = 0.0
    """The share of the video that is expected to be right. What is unlike the task counts as wrong."""
    error: str | None = None
    """Why the video could not be read."""

    def to_dict(self) -> dict[str, Any]:
        """As ``segment --json`` prints it."""
        return {
            "video": str(self.video),
            "steps": list(map(asdict, self.steps)),
            "confidence": self.confidence,
        }


class Box(NamedTuple):
    label: str
    score: float
    corners: tuple[float, ...]
    """Left, top, right and bottom, as shares of the picture."""


class KeyFrame(NamedTuple):
    seconds: float
    rgb: Array
    boxes: tuple[Box, ...]


class Attention(NamedTuple):
    """The last layers' attention over the observed windows: the encoder's mean, and then each query's."""

    edges: Array
    guided: Array
    """(1 + queries, windows) with R."""
    plain: Array
    """The same network with R as the identity."""


@dataclass(frozen=True, eq=False)
class Explanation:
    clip: Path
    forecast: Forecast
    seen: tuple[Segment, ...] = ()
    """The steps of this run, as stated or else as tracked."""
    truth: tuple[Segment, ...] = ()
    edges: Array = field(default_factory=lambda: np.zeros(0))
    chances: dict[str, Array] = field(default_factory=dict)
    """Each action's probability in each stretch of the horizon between ``edges``."""
    importance: dict[str, float] = field(default_factory=dict)
    """For each object, the share of that probability which moves when the object is removed."""
    key_frames: tuple[KeyFrame, ...] = ()
    attention: Attention | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    """Whether each node on the forecast's paths is an object, an affordance or an action."""

    @property
    def accuracy(self) -> float | None:
        """The share of the forecast that is right, in the time that the truth covers."""
        shared = [
            (min(step.end, true.end) - max(step.start, true.start), step.action == true.action)
            for step in self.forecast.steps
            for true in self.truth
            if step.start < true.end and true.start < step.end
        ]
        total = sum(seconds for seconds, _ in shared)
        return sum(seconds for seconds, right in shared if right) / total if total else None


@dataclass(frozen=True)
class Cut:
    """Frames ``first`` up to ``last`` of a video, without ``last``, counted at its nominal rate."""

    clip: Path
    rate: Fraction
    first: int
    last: int
    frames: int
    """The whole video's."""
    timecode: str | None
    """That of its frame 0."""

    @property
    def start(self) -> float:
        return round(float(self.first / self.rate), 6)

    @property
    def end(self) -> float:
        return round(float(self.last / self.rate), 6)


@dataclass(frozen=True)
class Suggestion(Cut):
    action: str
    score: float


@dataclass(frozen=True)
class Ranking:
    clip: Cut
    """The part of the clip that was observed."""
    suggestions: tuple[Suggestion, ...]
    """Best first."""
    reason: str | None = None
    """Why there are none."""

    def to_list(self) -> list[dict[str, Any]]:
        """The suggestions as ``suggest --json`` prints them."""
        return [
            {"clip": str(s.clip), "start": s.start, "end": s.end, "action": s.action, "score": s.score}
            for s in self.suggestions
        ]
