"""``kgaa evaluate``: a model, another system's forecasts, or a whole cross-validation, beside the baselines."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kgaa.errors import DataError, OptionError
from kgaa.pipeline.predictor import Predictor
from kgaa.pipeline.settings import Settings, StrPath, check_range
from kgaa.pipeline.sources import Sources
from kgaa.results import Evaluation, Score
from kgaa.storage.checkpoint import Checkpoint, load_checkpoint
from kgaa.training.data.dataset import Dataset, Spellings, Split, labels_of
from kgaa.training.data.footage import Footage
from kgaa.training.data.layouts import open_dataset, split_of, with_splits
from kgaa.training.evaluation import systems
from kgaa.training.evaluation.metrics import BETAS, Answer, calibration_bins, calibration_error, measure
from kgaa.training.evaluation.systems import Prior, Question
from kgaa.training.train import Plan, plan_and_settings, train_split
from kgaa.types import Array

log = logging.getLogger("kgaa")

ALPHAS = (0.2, 0.3)
MODEL, REPEAT, PRIOR, PREDICTIONS = "model", "repeat-last", "prior", "predictions"

_BASELINES: dict[str, dict[str, Any]] = {
    "futr": {"preset": "paper", "knowledge": False, "graph": None},
    "paper": {"preset": "paper", "knowledge": True},
    "graph-only": {"preset": "graph-only", "knowledge": True},
}


def evaluate(
    dataset: StrPath,
    *,
    model: StrPath | None = None,
    predictions: StrPath | None = None,
    cross_validate: bool = False,
    fps: float | None = None,
    split: int | None = None,
    alphas: Iterable[float] = (),
    observed: StrPath | None = None,
    save_predictions: StrPath | None = None,
    baselines: Iterable[str] = (),
    out: StrPath | None = None,
    force: bool = False,
    **options: Any,
) -> Evaluation:
    """Score a trained ``model``, the files in ``predictions``, or a new model for each split.

    With none of the three, only the baselines that need no training are scored. ``cross_validate`` takes
    ``train``'s options, trains ``baselines`` (``futr``, ``paper``, ``graph-only``) too, and keeps its models
    in ``out`` if that is given.
    """
    plan, settings = plan_and_settings(options)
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
    bench = _Bench(data, alphas, inputs, outputs, settings)
    if checkpoint:
        number = _split_for(checkpoint, data) if split is None else split
        bench.score(number, split_of(data, number), {MODEL: checkpoint})
    elif cross_validate:
        with tempfile.TemporaryDirectory() as scratch:
            for number in with_splits(data).splits if split is None else [split]:
                bench.check(split_of(data, number), plan.input)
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
    return Evaluation(str(dataset), bench.input, tuple(bench.scores), errors)


def _split_for(checkpoint: Checkpoint, data: Dataset) -> int | None:
    """The model's own split, unless this is a data set of other videos."""
    trained = set(checkpoint.training["video_keys"].split())
    ours = not data.timelines or any(timeline.key in trained for timeline in data.timelines)
    return checkpoint.training["split"] if ours else None


@dataclass
class _Bench:
    data: Dataset
    alphas: list[float]
    observed: Path | None
    save_to: Path | None
    settings: Settings
    input: str = ""
    scores: list[Score] = field(default_factory=list)
    bins: dict[tuple[str, bool | None], Array] = field(default_factory=dict)

    def questions(self, split: Split) -> dict[float, list[Question]]:
        if not split.test:
            raise DataError(f"{self.data.folder}: this split has no test videos; check --split")
        truths = [timeline.frames(self.data.fps) for timeline in split.test]
        return {
            alpha: [
                Question(t, truth, alpha, self.data.fps) for t, truth in zip(split.test, truths, strict=True)
            ]
            for alpha in self.alphas
        }

    def spellings(self, split: Split) -> Spellings:
        return Spellings(labels_of([*self.data.timelines, *split.train, *split.test]))

    def check(self, split: Split, reads: str | None) -> None:
        """Refuse what cannot be scored, before any training."""
        if reads == "sightings":
            raise OptionError(
                "a model of simulated sightings has no real input here; train one on the data set"
            )
        if self.observed and (
            reads == "features" or (reads is None and any(t.video or t.features for t in split.train))
        ):
            raise OptionError(
                "--observed gives labels to a model that reads features; use --input noisy-labels"
            )
        spellings = self.spellings(split)
        for questions in self.questions(split).values():
            for question in questions:
                question.steps(self.observed, spellings)

    def score(
        self, number: int | None, split: Split, models: dict[str, Checkpoint], predictions: Path | None = None
    ) -> None:
        reads = models[MODEL].input if models else "labels"
        self.check(split, reads)
        self.input = (
            "features" if reads == "features" else "recognised labels" if self.observed else "true labels"
        )
        ready = {name: self._ready(checkpoint, split) for name, checkpoint in models.items()}
        prior, spellings = None if split.train is split.test else Prior(split.train), self.spellings(split)

        for alpha, questions in self.questions(split).items():
            answers: dict[tuple[str, bool | None], list[Answer]] = {}
            for done, question in enumerate(questions, start=1):
                steps, own = question.steps(self.observed, spellings), {}
                last = steps[-1].action
                for name, (predictor, footage) in ready.items():
                    observation, seen_last = systems.look(predictor, footage, question, steps)
                    last = seen_last if name == MODEL else last
                    for given in (True, False):
                        own[name, given] = systems.model_answer(
                            predictor, observation, question, given, spellings
                        )
                if self.save_to:
                    systems.write_answer(self.save_to, question, own[MODEL, True])
                others: dict[tuple[str, bool | None], Answer] = {}
                if predictions:
                    others[PREDICTIONS, None] = systems.read_answer(predictions, question, spellings)
                others[REPEAT, None] = systems.repeated(spellings(last), question)
                others |= {(PRIOR, given): prior(question, given) for given in (True, False) if prior}
                for system, answer in [*own.items(), *others.items()]:
                    answers.setdefault(system, []).append(answer)
                    if answer.confidence is not None:
                        self.bins[system] = self.bins.get(system, 0) + calibration_bins(
                            question.truth, answer, alpha
                        )
                self.settings.progress(f"alpha {alpha:g}", done, len(questions))
            truths = [question.truth for question in questions]
            self.scores += [
                Score(name, length_given, number, alpha, beta, measure(truths, given_answers, alpha, beta))
                for (name, length_given), given_answers in answers.items()
                for beta in BETAS
            ]

    def _ready(self, checkpoint: Checkpoint, split: Split) -> tuple[Predictor, Footage]:
        trained = set(checkpoint.training["video_keys"].split())
        if seen := [timeline for timeline in split.test if timeline.key in trained]:
            raise OptionError(
                f"{seen[0].file}: the model was trained on {seen[0].name} and {len(seen) - 1} more of these test "
                "videos; give other videos or its own --split, or use --cross-validate"
            )
        sources = Sources(self.settings, checkpoint.graph, checkpoint.recipes)
        footage = Footage(sources, self.settings.cache, self.data.fps)
        if checkpoint.input == "features":
            footage.check(split.test, "objects" in checkpoint.recipes)
        return Predictor(checkpoint), footage
