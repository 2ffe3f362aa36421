"""A recogniser's mistakes, for a model that will meet worse input than its training videos give.

Every rate here is a judgement. Each example draws its own level, from clean to about half wrong, so that
the model learns to tell from the input how far to trust it.
"""

from collections.abc import Sequence

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.names import is_background
from kgaa.training.variation import Course
from kgaa.types import Array, Segment

_CLEAN = 0.1
_WRONG_ACTIVITY = 0.3
_DRIFT, _RELABEL, _INSERT = 0.6, 0.35, 0.25
_LEVELS, _LOST_LEAD = (0.4, 1.6), (0.8, 0.35)
_ROW, _STEP, _VIDEO = 0.2, 0.17, 0.12
_SAME_TOOL = 6.0
"""How much likelier an action is to be taken for one that uses the same tool."""


class Misrecogniser:
    def __init__(self, labels: Sequence[str], graph: KnowledgeGraph, classes_seen: Array) -> None:
        tools = graph.handled_by(labels)[1].astype(np.float32)
        weights = np.bincount(classes_seen, minlength=len(labels)) * np.where(
            tools @ tools.T > 0, _SAME_TOOL, 1
        )
        self._lookalikes = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)

    def __call__(self, course: Course, other: Course, until: float, rng: np.random.Generator) -> Course:
        """What a recogniser might report up to ``until``. It may follow ``other``, another video, instead."""
        if rng.random() < _CLEAN:
            return course
        level = rng.random()
        if rng.random() < _WRONG_ACTIVITY:
            scale = (course.bounds[-1] / other.bounds[-1]) ** rng.uniform(0.3, 1)
            course = other._replace(bounds=other.bounds * scale)
        ends = (np.diff(course.bounds) * rng.lognormal(0, _DRIFT * level, len(course.classes))).cumsum()
        ends = np.append(ends[:-1][ends[:-1] < until], until)

        extra = rng.poisson(_INSERT * level * len(ends))
        pieces = np.sort(np.append(ends, rng.uniform(0, until, extra)))
        classes = course.classes[np.searchsorted(ends, pieces)]
        wrong = (rng.random(len(self._lookalikes)) < _RELABEL * level)[
            classes
        ]  # one mistake is made throughout
        wrong |= ~np.isin(pieces, ends)
        draws = rng.random(len(self._lookalikes))[classes, None]
        classes = np.where(wrong, (self._lookalikes[classes] < draws).sum(axis=1), classes)
        return Course(classes, classes, np.append(0, pieces))


def blurred(logits: Array, truth: Array, steps: Array, margin: float, rng: np.random.Generator) -> Array:
    """The logits of a first pass, as it might give them on people and places that it has not seen.

    The true class loses part of its usual ``margin``, so the actions that look most like it win. Errors last
    for a video, for one of the ``steps`` or for a row.
    """
    if rng.random() < _CLEAN:
        return logits
    count, width = steps[-1] + 1, logits.shape[1]
    noise = _ROW * rng.standard_normal(logits.shape, np.float32)
    noise += (_STEP * rng.standard_normal((count, width)) + _VIDEO * rng.standard_normal(width))[steps]
    noise[np.arange(len(truth)), truth] -= rng.normal(*_LOST_LEAD, count)[steps]
    return (logits + margin * rng.uniform(*_LEVELS) * noise) * rng.uniform(0.5, 1.2)


def state_steps(segments: Sequence[Segment], until: float, rng: np.random.Generator) -> list[Segment]:
    """The steps so far as a user lists them: often without the idle ones, at times with loose ends."""
    steps = [segment for segment in segments if segment.start < until]
    if rng.random() < 0.5:
        steps = [step for step in steps if not is_background(step.action)]
    if rng.random() < 0.3:
        ends = [min(step.end, until) for step in steps]
        steps = [
            Segment(step.action, step.start, end - rng.uniform(0, 0.3) * (end - step.start))
            for step, end in zip(steps, ends, strict=True)
        ]
    return steps
