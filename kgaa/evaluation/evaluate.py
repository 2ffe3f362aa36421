"""``kgaa evaluate``: a model, another system's forecasts, or a cross-validation, beside the baselines."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kgaa.datasets.dataset import Dataset
from kgaa.datasets.layouts import open_dataset, split_of, with_splits
from kgaa.errors import OptionError, check_range
from kgaa.evaluation.bench import MODEL, Bench
from kgaa.evaluation.following import summary
from kgaa.evaluation.metrics import calibration_error
from kgaa.results import Evaluation
from kgaa.settings import Settings
from kgaa.storage.checkpoint import Checkpoint, load_checkpoint
from kgaa.training.inputs import input_for
from kgaa.training.plan import Plan, plan_from
from kgaa.training.train import train_split
from kgaa.types import StrPath

log = logging.getLogger("kgaa")

ALPHAS = (0.2, 0.3)

_BASELINES: dict[str, dict[str, Any]] = {
    "futr": {"preset": "paper", "knowledge": False, "graph": None},
    "paper": {"preset": "paper", "knowledge": True},
    "graph-only": {"preset": "graph-only", "knowledge": True},
}


def evaluate(
    dataset: StrPath,
    *,
    model: StrPath | None,
    predictions: StrPath | None,
    cross_validate: bool,
    fps: float | None,
    split: int | None,
    alphas: Iterable[float],
    observed: StrPath | None,
    save_predictions: StrPath | None,
    baselines: Iterable[str],
    out: StrPath | None,
    force: bool,
    settings: Settings,
    **options: Any,
) -> Evaluation:
    """``options`` are the fields of ``Plan``."""
    plan = plan_from(options)
    alphas, baselines = sorted(set(alphas)) or list(ALPHAS), list(dict.fromkeys(baselines))
    for alpha in alphas:
        check_range("alpha", alpha, 0.9)
    if sum(map(bool, (model, predictions, cross_validate))) > 1:
        raise OptionError(
            "--model, --predictions and --cross-validate each say what to score; give one of them"
        )
    if not cross_validate and (plan != Plan() or baselines or out):
        raise OptionError(
            "the options for training apply only to --cross-validate; add it, or leave them out"
        )
    if save_predictions and not (model or cross_validate):
        raise OptionError("--save-predictions needs a model; give --model or --cross-validate")
    if unknown := set(baselines) - _BASELINES.keys():
        raise OptionError(f"unknown baseline {min(unknown)!r}; use one of {', '.join(_BASELINES)}")

    checkpoint = load_checkpoint(Path(model)) if model else None
    data = open_dataset(
        Path(dataset), fps or (checkpoint and checkpoint.training["fps"]) or None, settings.cache
    )
    inputs, outputs, theirs = (
        Path(path) if path else None for path in (observed, save_predictions, predictions)
    )
    bench = Bench(data, alphas, inputs, outputs, settings)
    if checkpoint:
        number = _split_for(checkpoint, data) if split is None else split
        bench.score(number, split_of(data, number), {MODEL: checkpoint})
    elif cross_validate:
        with tempfile.TemporaryDirectory() as scratch:
            for number in with_splits(data).splits if split is None else [split]:
                bench.check(split_of(data, number), input_for(plan.input, split_of(data, number).train))
                models = {}
                for name in (MODEL, *baselines):
                    log.info("Split %d: training %s.", number, name)
                    own = replace(plan, **_BASELINES.get(name, {"width": None} if baselines else {}))
                    models[name] = train_split(
                        data, number, Path(out or scratch, f"{name}-{number}"), own, settings, force
                    )
                bench.score(number, split_of(data, number), models)
    else:
        numbers: Sequence[int | None] = [split] if split is not None or not data.splits else list(data.splits)
        for number in numbers:
            bench.score(number, split_of(data, number), {}, theirs)
    errors = {system: calibration_error(bins) for system, bins in bench.bins.items()}
    following = summary(bench.followed) if bench.followed else None
    return Evaluation(str(dataset), bench.input, tuple(bench.scores), errors, tuple(bench.videos), following)


def _split_for(checkpoint: Checkpoint, data: Dataset) -> int | None:
    """The model's own split, unless this is a data set of other videos."""
    trained = set(checkpoint.training["video_keys"].split())
    ours = not data.timelines or any(timeline.key in trained for timeline in data.timelines)
    return checkpoint.training["split"] if ours else None
