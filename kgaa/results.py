"""The values that evaluation gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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
class Evaluation:
    dataset: str
    input: str
    scores: tuple[Score, ...]
    calibration_errors: dict[tuple[str, bool | None], float]
    """For each system that gives a confidence, over all forecast frames of all splits and alphas together."""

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
