"""The model card's figures: the starter model on simulated detections of people that it has not seen.

python benchmarks/starter.py BREAKFAST_FOLDER [MODEL_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import kgaa
from kgaa.datasets.dataset import Timeline
from kgaa.datasets.mstcn import read_mstcn
from kgaa.evaluation.metrics import Answer, calibration_bins, calibration_error
from kgaa.pipeline.forecast import Horizon, forecast
from kgaa.training.augment.simulation import Simulator
from kgaa.types import Array, Forecast

FPS, SPLIT = 15, 1
OBSERVED_SECONDS = 5.0
DRAWS = 4


def score(forecast: Forecast, timeline: Timeline) -> dict[str, float]:
    future = [segment.action for segment in timeline.segments if segment.end > forecast.observed]
    named = [step.action for step in forecast.steps if step.action != "SIL"]
    return {
        "steps named that do come": float(np.mean([action in future for action in named])) if named else 0.0,
        "steps to come that are named": float(np.mean([a in named for a in future if a != "SIL"] or [True])),
        "length within a factor 1.5": float(
            abs(np.log((forecast.length or 0) / timeline.duration)) < np.log(1.5)
        ),
    }


def confidence_bins(forecast: Forecast, timeline: Timeline) -> Array:
    """After the activity's real end, every step is wrong."""
    times = np.arange(forecast.observed, forecast.steps[-1].end, 1 / FPS)
    steps = [forecast.steps[i] for i in np.searchsorted([step.end for step in forecast.steps[:-1]], times)]
    truth = np.append(timeline.frames(FPS)[round(forecast.observed * FPS) :], [""] * len(times))
    answer = Answer(
        np.array([step.action for step in steps], object), np.array([step.confidence for step in steps])
    )
    return calibration_bins(truth, answer, alpha=0)


def main(dataset: Path, model: kgaa.Forecaster) -> None:
    simulator, rng = Simulator(model.graph), np.random.default_rng(0)
    groups: dict[str, list[dict[str, float]]] = {}
    bins: dict[str, Array] = {}
    for timeline in read_mstcn(dataset, FPS).splits[SPLIT].test * DRAWS:
        clip, objects, _ = simulator(timeline.segments, OBSERVED_SECONDS, rng)
        observation = model.model.observe(clip, OBSERVED_SECONDS, objects)
        if (answer := forecast(observation, model.model, Horizon(beta=1))).steps:
            group = "objects stated" if objects else "detections only"
            groups.setdefault(group, []).append(score(answer, timeline))
            bins[group] = bins.get(group, 0) + confidence_bins(answer, timeline)
    for group, results in sorted(groups.items()):
        print(f"{group} ({len(results)} forecasts)")
        for name in results[0]:
            print(f"  {name}: {np.mean([figures[name] for figures in results]):.0%}")
        print(f"  calibration error: {calibration_error(bins[group]):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        main(Path(sys.argv[1]), kgaa.load(sys.argv[2] if sys.argv[2:] else None, cache=cache))
