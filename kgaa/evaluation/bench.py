"""Puts a split's test videos to each system, and keeps the scores."""

from dataclasses import dataclass, field
from pathlib import Path

from kgaa.datasets.dataset import Dataset, Spellings, Split, folds_of, labels_of
from kgaa.datasets.footage import Footage
from kgaa.errors import DataError, OptionError
from kgaa.evaluation import systems
from kgaa.evaluation.following import Followed, follow
from kgaa.evaluation.metrics import BETAS, Answer, calibration_bins, measure
from kgaa.evaluation.systems import Prior, Question
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.model import Model
from kgaa.pipeline.sources import Sources
from kgaa.results import Score, VideoScore
from kgaa.settings import Settings
from kgaa.storage.checkpoint import Checkpoint
from kgaa.training.inputs import INPUTS, LABELS, Input
from kgaa.types import Array

MODEL, REPEAT, PRIOR, PREDICTIONS = "model", "repeat-last", "prior", "predictions"


@dataclass
class Bench:
    """Collects the scores of one split after another."""

    data: Dataset
    alphas: list[float]
    observed: Path | None
    save_to: Path | None
    settings: Settings
    input: str = ""
    scores: list[Score] = field(default_factory=list)
    videos: list[VideoScore] = field(default_factory=list)
    followed: list[Followed] = field(default_factory=list)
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

    def check(self, split: Split, reads: Input) -> None:
        """Refuse what cannot be scored, before any training."""
        if reads.simulated:
            raise OptionError(
                "a model of simulated detections has no real input here; train one on the data set"
            )
        if self.observed and reads.recorded:
            raise OptionError(
                "--observed gives labels to a model that reads features; use --input noisy-labels"
            )
        if reads.recorded:
            sources = Sources(self.settings, KnowledgeGraph(()), {})
            Footage(sources, self.data.fps).check(split.test, objects=False)
        spellings = self.spellings(split)
        for questions in self.questions(split).values():
            for question in questions:
                question.steps(self.observed, spellings)

    def score(
        self, number: int | None, split: Split, models: dict[str, Checkpoint], predictions: Path | None = None
    ) -> None:
        reads = INPUTS[models[MODEL].input] if models else LABELS
        self.check(split, reads)
        self.input = "features" if reads.recorded else "recognised labels" if self.observed else "true labels"
        ready = {name: self._ready(checkpoint, split) for name, checkpoint in models.items()}
        spellings = self.spellings(split)
        priors = _priors(split, ready[MODEL][0] if ready else None, spellings)
        if reads.recorded:
            for done, timeline in enumerate(split.test, start=1):
                self.followed.append(follow(*ready[MODEL], timeline, spellings))
                self.settings.progress("following", done, len(split.test))

        for alpha, questions in self.questions(split).items():
            answers: dict[tuple[str, bool | None], list[Answer]] = {}
            for done, question in enumerate(questions, start=1):
                steps, own = question.steps(self.observed, spellings), {}
                last = steps[-1].action
                for name, (model, footage) in ready.items():
                    observation = systems.observe(model, footage, question, steps)
                    if name == MODEL and observation.recognised:
                        now = observation.situation.now
                        last = now.action if now else spellings.idle()
                    for given in (True, False):
                        own[name, given] = systems.model_answer(
                            model, observation, question, given, spellings
                        )
                if self.save_to:
                    systems.write_answer(self.save_to, question, own[MODEL, True])
                others: dict[tuple[str, bool | None], Answer] = {}
                if predictions:
                    others[PREDICTIONS, None] = systems.read_answer(predictions, question, spellings)
                others[REPEAT, None] = systems.repeated(spellings(last), question)
                prior = priors.get(question.timeline.name)
                others |= {(PRIOR, given): prior(question, given) for given in (True, False) if prior}
                for system, answer in [*own.items(), *others.items()]:
                    answers.setdefault(system, []).append(answer)
                    if answer.confidence is not None:
                        self.bins[system] = self.bins.get(system, 0) + calibration_bins(
                            question.truth, answer, alpha
                        )
                self.settings.progress(f"alpha {alpha:g}", done, len(questions))
            truths = [question.truth for question in questions]
            if tested := answers.get((MODEL, True)) or answers.get((PREDICTIONS, None)):
                self.videos += map(systems.video_score, questions, tested)
            self.scores += [
                Score(name, length_given, number, alpha, beta, measure(truths, given_answers, alpha, beta))
                for (name, length_given), given_answers in answers.items()
                for beta in BETAS
            ]

    def _ready(self, checkpoint: Checkpoint, split: Split) -> tuple[Model, Footage]:
        trained = set(checkpoint.training["video_keys"].split())
        if seen := [timeline for timeline in split.test if timeline.key in trained]:
            raise OptionError(
                f"{seen[0].file}: the model was trained on {seen[0].name} and "
                f"{len(seen) - 1} more of these test videos; "
                "give other videos or its own --split, or use --cross-validate"
            )
        sources = Sources.of(checkpoint, self.settings, checkpoint.graph)
        footage = Footage(sources, self.data.fps)
        if checkpoint.recogniser:
            footage.check(split.test, checkpoint.detection is not None)
        return Model(checkpoint), footage


def _priors(split: Split, model: Model | None, spellings: Spellings) -> dict[str, Prior]:
    """For each test video. With no training videos it is the model's own, or else that of the other folds."""
    if split.train is not split.test or model:
        prior = (
            Prior.in_model(model, spellings) if model and split.train is split.test else Prior.of(split.train)
        )
        return {timeline.name: prior for timeline in split.test}
    folds = folds_of(split.test)
    priors: dict[str, Prior] = {}
    for fold in folds if folds[1:] else ():
        prior = Prior.of([timeline for other in folds if other is not fold for timeline in other])
        priors |= {timeline.name: prior for timeline in fold}
    return priors
