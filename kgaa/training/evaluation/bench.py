"""Puts a split's test videos to each system, and keeps the scores."""

from dataclasses import dataclass, field
from pathlib import Path

from kgaa.errors import DataError, OptionError
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.predictor import Predictor
from kgaa.pipeline.settings import Settings
from kgaa.pipeline.sources import Sources
from kgaa.results import Score, VideoScore
from kgaa.storage.checkpoint import Checkpoint
from kgaa.training.data.dataset import Dataset, Spellings, Split, labels_of
from kgaa.training.data.footage import Footage
from kgaa.training.evaluation import systems
from kgaa.training.evaluation.metrics import BETAS, Answer, calibration_bins, measure
from kgaa.training.evaluation.systems import Prior, Question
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

    def check(self, split: Split, reads: str) -> None:
        """Refuse what cannot be scored, before any training."""
        if reads == "sightings":
            raise OptionError(
                "a model of simulated sightings has no real input here; train one on the data set"
            )
        if self.observed and reads == "features":
            raise OptionError(
                "--observed gives labels to a model that reads features; use --input noisy-labels"
            )
        if reads == "features":
            sources = Sources(self.settings, KnowledgeGraph(()), {})
            Footage(sources, self.settings.cache, self.data.fps).check(split.test, objects=False)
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
            if tested := answers.get((MODEL, True)) or answers.get((PREDICTIONS, None)):
                self.videos += map(systems.video_score, questions, tested)
            self.scores += [
                Score(name, length_given, number, alpha, beta, measure(truths, given_answers, alpha, beta))
                for (name, length_given), given_answers in answers.items()
                for beta in BETAS
            ]

    def _ready(self, checkpoint: Checkpoint, split: Split) -> tuple[Predictor, Footage]:
        trained = set(checkpoint.training["video_keys"].split())
        if seen := [timeline for timeline in split.test if timeline.key in trained]:
            raise OptionError(
                f"{seen[0].file}: the model was trained on {seen[0].name} and "
                f"{len(seen) - 1} more of these test videos; "
                "give other videos or its own --split, or use --cross-validate"
            )
        sources = Sources(self.settings, checkpoint.graph, checkpoint.recipes)
        footage = Footage(sources, self.settings.cache, self.data.fps)
        if checkpoint.input == "features":
            footage.check(split.test, checkpoint.reads_objects)
        return Predictor(checkpoint), footage
