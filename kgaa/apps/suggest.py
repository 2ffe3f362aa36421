"""Ranks the stretches of a library's videos by how well they continue a clip."""

import heapq
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kgaa.errors import OptionError, VideoError
from kgaa.knowledge.names import is_background
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.models.stretches import Stretch
from kgaa.pipeline.clips import open_clip
from kgaa.pipeline.forecast import why_not
from kgaa.pipeline.sources import Sources
from kgaa.results import Cut, Ranking, Suggestion
from kgaa.storage.folders import videos_in
from kgaa.types import Array
from kgaa.video.index import index_of

log = logging.getLogger("kgaa")

_LEAST_SCORE = 0.001
_AS_LIKELY = 0.5
"""A stretch may be taken for any action that it shows at least this surely, against its likeliest."""


def library_videos(folder: Path) -> list[Path]:
    if not (videos := videos_in(folder)):
        raise OptionError(f"{folder}: this is not a folder with videos; check --library")
    return videos


def rank(
    clip: Path,
    observation: Observation,
    videos: list[Path],
    model: Model,
    sources: Sources,
    surprise: bool,
    top: int,
) -> Ranking:
    """A score is the chance that a stretch shows its action, times that action's worth as the next."""
    observed, labels = _cut(clip, 0, observation.now), model.labels
    if reason := why_not(observation, model):
        return Ranking(observed, (), reason)
    if not model.knows_actions:
        log.warning(
            "This model tells steps by their objects alone; one trained on your videos ranks far better."
        )
    worth = _worth(observation, model, surprise)

    def scored() -> Iterator[tuple[float, str, Path, Stretch]]:
        for path, stretch in _library(videos, clip, model, sources):
            scores = stretch.chances * worth * (stretch.chances >= _AS_LIKELY * stretch.chances.max())
            if scores.max() >= _LEAST_SCORE:
                yield float(scores.max()), labels[scores.argmax()], path, stretch

    suggestions = tuple(
        Suggestion(**vars(_cut(path, stretch.start, stretch.end)), action=action, score=round(score, 4))
        for score, action, path, stretch in heapq.nlargest(top, scored(), key=lambda each: each[0])
    )
    return Ranking(
        observed, suggestions, None if suggestions else "no video of the library shows a step that fits"
    )


def _worth(observation: Observation, model: Model, surprise: bool) -> Array:
    """Each action's chance of being the next. For a ``surprise``, of coming at all, unless it is expected."""
    (future, _, following, _), now = model.outlook(observation), observation.situation.now
    current = now and now.action
    others = future.probabilities * [label != current and not is_background(label) for label in model.labels]
    if not surprise:
        return following
    later = model.decoder.later[model.labels.index(current)] if current in model.labels else 0
    plausible = np.maximum(others.max(axis=0), later * others.any(axis=0))
    return plausible * (1 - following / (following.max() + 1e-9))


def _library(
    videos: list[Path], clip: Path, model: Model, sources: Sources
) -> Iterator[tuple[Path, Stretch]]:
    """Each video once, however many copies there are, and never the clip itself."""
    settings = sources.settings
    known, row = {settings.video(clip).digest}, 1 / sources.feature_stage(clip).windows().rate
    for done, path in enumerate(videos):
        settings.progress("videos", done, len(videos))
        try:
            video = settings.video(path)
            if video.digest not in known:
                known.add(video.digest)
                footage, end = open_clip(path, None, model, sources)
                recognised = footage.recognised(end)
                assert recognised is not None
                for stretch in model.stretches(
                    recognised, None if model.knows_actions else footage.detected(end)
                ):
                    yield path, _inside(stretch, end, row)
        except VideoError as error:
            log.warning("Passing over %s.", error.line)
    settings.progress("videos", len(videos), len(videos))


def _inside(stretch: Stretch, duration: float, row: float) -> Stretch:
    """A change of step is known only to within a row. A tight cut is better than a glimpse of another."""
    margin = min(row / 2, (stretch.end - stretch.start) / 4)
    return stretch._replace(
        start=stretch.start + margin * (stretch.start > 0),
        end=stretch.end - margin * (stretch.end < duration),
    )


def _cut(path: Path, start: float, end: float) -> Cut:
    index = index_of(path)
    first, last, frames = (round(seconds * index.frame_rate) for seconds in (start, end, index.duration))
    frames = max(frames, 1)
    first = min(first, frames - 1)
    return Cut(path, index.frame_rate, first, max(min(last, frames), first + 1), frames, index.timecode)
