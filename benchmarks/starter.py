"""The model card's figures: the starter model on simulated sightings of people that it has not seen.

python benchmarks/starter.py BREAKFAST_FOLDER [MODEL_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import kgaa
from kgaa.pipeline.forecast import Reach
from kgaa.training.datasets import Timeline, read_timelines
from kgaa.training.simulation import Simulator
from kgaa.types import Forecast

FPS, SPLIT = 15, 1
OBSERVED_SECONDS = 5.0
DRAWS = 4


def score(forecast: Forecast, timeline: Timeline) -> tuple[dict[str, float], list[tuple[float, bool]]]:
    """One forecast's figures, and each step's confidence with whether it had its place right."""
    future = [segment.action for segment in timeline.segments if segment.end > forecast.observed]
    named = [step.action for step in forecast.steps if step.action != "SIL"]
    figures = {
        "steps named that do come": float(np.mean([action in future for action in named])) if named else 0.0,
        "steps to come that are named": float(np.mean([a in named for a in future if a != "SIL"] or [True])),
        "length within a factor 1.5": float(
            abs(np.log((forecast.length or 0) / timeline.duration)) < np.log(1.5)
        ),
    }
    return figures, [
        (step.confidence, future[i : i + 1] == [step.action]) for i, step in enumerate(forecast.steps)
    ]


def calibration_error(pairs: list[tuple[float, bool]]) -> float:
    confidence, right = np.array(pairs).T
    return float(np.abs(np.bincount((confidence * 10).astype(int), confidence - right)).sum() / len(pairs))


def main(dataset: Path, model: kgaa.Forecaster) -> None:
    simulator, rng = Simulator(model.graph), np.random.default_rng(0)
    groups: dict[str, list[tuple[dict[str, float], list[tuple[float, bool]]]]] = {}
    for timeline in read_timelines(dataset, FPS, SPLIT, "test") * DRAWS:
        seen = simulator.sight(timeline.segments, OBSERVED_SECONDS, rng)
        observation = model.observer.observe(OBSERVED_SECONDS, seen.features, seen.detections, seen.objects)
        if observation.objects:
            group = "objects stated" if seen.objects else "detections only"
            groups.setdefault(group, []).append(score(model.forecast(observation, Reach(beta=1)), timeline))
    for group, results in sorted(groups.items()):
        print(f"{group} ({len(results)} forecasts)")
        for name in results[0][0]:
            print(f"  {name}: {np.mean([figures[name] for figures, _ in results]):.0%}")
        print(f"  calibration error: {calibration_error([p for _, pairs in results for p in pairs]):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        main(Path(sys.argv[1]), kgaa.load(sys.argv[2] if sys.argv[2:] else None, cache=cache))
