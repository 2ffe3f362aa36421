"""The forecasters that are scored: a model, the two baselines, and another system's files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from kgaa.datasets.dataset import Spellings, Timeline, labels_of
from kgaa.datasets.footage import Footage
from kgaa.datasets.mstcn import read_frame_labels
from kgaa.errors import DataError, OptionError
from kgaa.evaluation.metrics import Answer, forecast_frames, observed_frames
from kgaa.knowledge.drafting import unlinked
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.names import fold
from kgaa.models.decoding import Decoder, DecoderSettings
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.pipeline.clips import RecordedClip
from kgaa.results import VideoScore
from kgaa.storage.files import writing
from kgaa.training.augment.timelines import Variations
from kgaa.training.calibration import decoder_of
from kgaa.types import Array, Segment


@dataclass(frozen=True, eq=False)
class Question:
    """One test video at one alpha."""

    timeline: Timeline
    truth: Array
    alpha: float
    fps: float

    def __post_init__(self) -> None:
        if not observed_frames(len(self.truth), self.alpha):
            raise OptionError(
                f"{self.timeline.file}: alpha {self.alpha:g} of {self.timeline.name} "
                "is less than a frame; raise --alpha"
            )

    @property
    def until(self) -> float:
        return observed_frames(len(self.truth), self.alpha) / self.fps

    @property
    def length(self) -> float:
        return len(self.truth) / self.fps

    @property
    def future(self) -> Array:
        """The middle of each frame that is forecast."""
        return self.until + (np.arange(forecast_frames(len(self.truth))) + 0.5) / self.fps

    def file_in(self, folder: Path) -> Path:
        return folder / f"obs-{self.alpha:g}" / f"{self.timeline.name}.txt"

    def steps(self, observed: Path | None, spellings: Spellings) -> list[Segment]:
        """The steps so far: the true ones, or a recogniser's from the folder ``observed``."""
        if observed is None:
            steps = self.timeline.segments
        else:
            file = self.file_in(observed)
            steps = read_frame_labels(file, self.fps, spellings, "the data set")
            if abs(steps[-1].end - self.until) > 1.5 / self.fps:
                raise DataError(
                    f"{file}: it has {round(steps[-1].end * self.fps)} labels, but "
                    f"{round(self.until * self.fps)} frames are observed; write one for each"
                )
        *earlier, last = (step for step in steps if step.start < self.until - 1e-9)
        return [*earlier, Segment(last.action, last.start, self.until)]


def observe(model: Model, footage: Footage, question: Question, steps: list[Segment]) -> Observation:
    """A model that reads the picture is shown no ``steps``, and another only those that it knows."""
    known, timeline = {model.graph.find(label) for label in model.labels}, question.timeline
    shown = [] if model.recogniser else [step for step in steps if model.graph.find(step.action) in known]
    clip = RecordedClip(model, partial(footage.features, timeline), partial(footage.detections, timeline))
    return model.observe(clip, question.until, steps=shown)


def model_answer(
    model: Model,
    observation: Observation,
    question: Question,
    length_given: bool,
    spellings: Spellings,
) -> Answer:
    """Past the end that the model expects, its last step goes on."""
    steps = model.future(observation, question.length if length_given else None).steps(
        question.until + question.length / 2
    )
    places = np.searchsorted([step.end for step in steps[:-1]], question.future)
    actions = np.array([spellings.known.get(fold(step.action), step.action) for step in steps], object)
    return Answer(actions[places], np.array([step.confidence for step in steps])[places])


def video_score(question: Question, answer: Answer) -> VideoScore:
    truth = question.truth[observed_frames(len(question.truth), question.alpha) :][: len(answer.actions)]
    actions = answer.actions[: len(truth)]
    bounds = np.flatnonzero(np.concatenate([[True], actions[1:] != actions[:-1], [True]]))
    times = (question.until + bounds / question.fps).tolist()
    steps = tuple(map(Segment, actions[bounds[:-1]], times, times[1:]))
    accuracy = float(np.mean(actions == truth))
    return VideoScore(question.timeline.name, question.alpha, accuracy, question.timeline.segments, steps)


def repeated(action: str, question: Question) -> Answer:
    return Answer(np.full(len(question.future), action, object))


@dataclass(frozen=True, eq=False)
class Prior:
    """Sees nothing: decodes how the training videos usually go, as the model decodes its probabilities."""

    labels: tuple[str, ...]
    decoder: Decoder
    lengths: Array

    @classmethod
    def of(cls, timelines: Sequence[Timeline]) -> Self:
        labels = labels_of(timelines)
        variations = Variations(timelines, labels, KnowledgeGraph(unlinked(labels)))
        decoder = decoder_of(variations, False, np.random.default_rng(0))
        return cls(labels, decoder, np.array([timeline.duration for timeline in timelines]))

    @classmethod
    def in_model(cls, model: Model, spellings: Spellings) -> Self:
        """For when the training videos are not at hand."""
        labels = tuple(spellings.known.get(fold(label), label) for label in model.labels)
        decoder = replace(model.decoder, settings=DecoderSettings())
        return cls(labels, decoder, decoder.usual[-1].sum(keepdims=True))

    def __call__(self, question: Question, length_given: bool) -> Answer:
        now, longer = question.until, self.lengths[self.lengths > question.until]
        length = question.length if length_given else float(np.median(longer)) if len(longer) else 1.1 * now
        count = self.decoder.settings.ticks
        usual = self.decoder.usual_between(np.linspace(now / length, 1, count + 1)).clip(0)
        path = self.decoder.path(usual, now / length)
        ticks = ((question.future - now) / (length - now) * count).astype(int).clip(max=count - 1)
        return Answer(np.array(self.labels, object)[path[ticks]])


def read_answer(folder: Path, question: Question, spellings: Spellings) -> Answer:
    file, wanted = question.file_in(folder), len(question.future)
    segments = read_frame_labels(file, 1, spellings, "the data set")
    if segments[-1].end != wanted:
        raise DataError(
            f"{file}: it has {segments[-1].end:g} labels; write one for each of the {wanted} future frames"
        )
    return Answer(Timeline("", file, segments).frames(1))


def write_answer(folder: Path, question: Question, answer: Answer) -> None:
    with writing(question.file_in(folder)) as file:
        file.write("".join(f"{action}\n" for action in answer.actions).encode())
