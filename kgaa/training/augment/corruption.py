"""A recogniser's mistakes, for a model that will meet worse input than its training videos give.

Every rate here is a judgement. Each example draws its own level, from clean to mostly wrong, so that
the model learns to tell from the input how far to trust it.
"""

from collections.abc import Sequence

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.names import is_background
from kgaa.training.augment.timelines import StepSequence, Variations
from kgaa.types import Array, Segment

CLEAN = 0.1
"""The share of examples that are left as they are."""
_WRONG_ACTIVITY, _WRONG_ORDER = 0.6, 1.0
"""The chance of following a video with no action in common, and the exchanges at the worst level."""
_DRIFT, _RELABEL, _INSERT = 0.6, 0.35, 0.25
_LEVELS, _BLEND, _SPREAD, _LOST_LEAD = (0.4, 1.5), 0.4, 0.7, (0.7, 0.35)
_ROW, _STEP, _VIDEO = 0.2, 0.2, 0.14
_AMPLIFY, _MISTAKEN, _OUTWEIGHS = 1.5, 0.2, 8
_SAME_TOOL = 6.0
"""How much likelier an action is to be taken for one that uses the same tool."""


class Misrecogniser:
    """Recognisers decode with a grammar, so many of their mistakes are timelines that could have been."""

    def __init__(self, labels: Sequence[str], graph: KnowledgeGraph, variations: Variations) -> None:
        self._variations = variations
        weights = np.bincount(variations.classes, minlength=len(labels)) * _same_tool(labels, graph)
        self._lookalikes = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)

    def __call__(self, sequence: StepSequence, until: float, rng: np.random.Generator) -> StepSequence:
        """What a recogniser might report up to ``until``. It may take the video for another activity."""
        if rng.random() < CLEAN:
            return sequence
        level = rng.random()
        other = self._variations.original(int(rng.integers(self._variations.videos[-1] + 1)))
        foreign = np.average(~np.isin(other.classes, sequence.classes), weights=np.diff(other.bounds))
        if rng.random() < _WRONG_ACTIVITY * foreign:
            scale = (sequence.bounds[-1] / other.bounds[-1]) ** rng.uniform(0.3, 1)
            sequence = other._replace(bounds=other.bounds * scale)
        order, lengths = sequence.classes, np.diff(sequence.bounds)
        for _ in range(rng.poisson(_WRONG_ORDER * level)):
            places = self._variations.exchange(order, rng)
            order, lengths = order[places], lengths[places]
        ends = (lengths * rng.lognormal(0, _DRIFT * level, len(order))).cumsum()
        ends = np.append(ends[:-1][ends[:-1] < until], until)

        extra = rng.poisson(_INSERT * level * len(ends))
        pieces = np.sort(np.append(ends, rng.uniform(0, until, extra)))
        classes = order[np.searchsorted(ends, pieces)]
        wrong = (rng.random(len(self._lookalikes)) < _RELABEL * level)[
            classes
        ]  # one mistake is made throughout
        wrong |= ~np.isin(pieces, ends)
        draws = rng.random(len(self._lookalikes))[classes, None]
        classes = np.where(wrong, (self._lookalikes[classes] < draws).sum(axis=1), classes)
        return StepSequence(classes, classes, np.append(0, pieces))


class LogitNoise:
    """Makes a recogniser's logits as they might be on people and places that it has not seen.

    A row is blended with real rows of actions that look like its own, since mere noise would leave the true
    action's mark on the other logits, and at times a whole step is taken for one of those. The true action
    loses part of its usual ``margin``, and a row's own distance from its action's mean grows, so that what
    was nearly mistaken now is. Errors last for a video, for a step or for a row.
    """

    def __init__(
        self, logits: Array, classes: Array, margin: float, labels: Sequence[str], graph: KnowledgeGraph
    ) -> None:
        self._logits, self._by_class, self._margin = logits, np.argsort(classes, kind="stable"), margin
        self._counts = np.bincount(classes, minlength=len(labels))
        self._firsts = self._counts.cumsum() - self._counts
        self._means = np.zeros((len(labels), logits.shape[1]), np.float32)
        np.add.at(self._means, classes, logits / self._counts[classes, None])
        likeness = np.exp(2 * self._means[:, : len(labels)].astype(float) / max(margin, 1))
        weights = likeness * _same_tool(labels, graph) * np.sqrt(self._counts)
        np.fill_diagonal(weights, 1e-9 * (self._counts > 0))
        self._lookalikes = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)

    def __call__(self, logits: Array, classes: Array, steps: Array, rng: np.random.Generator) -> Array:
        """``steps`` gives each row's place among the ``classes`` of a timeline's steps."""
        blending, doubt, straying = rng.uniform(*_LEVELS) * np.sqrt(rng.dirichlet([1, 1, 1]))
        count, width = steps[-1] + 1, logits.shape[1]
        others = (self._lookalikes[classes[:count], None] < rng.random((count, 2, 1))).sum(axis=2)[steps]
        rows = self._firsts[others] + (rng.random(others.shape) * self._counts[others]).astype(int)
        spread = rng.standard_normal((count, 2))[steps] + rng.standard_normal(others.shape)
        weights = (_BLEND * blending * np.exp(_SPREAD * spread)).astype(np.float32)
        weights[:, 0] += _OUTWEIGHS * (rng.random(count) < _MISTAKEN * straying)[steps]
        gain = 1 + _AMPLIFY * straying
        logits = (logits + (gain - 1) * (logits - self._means[classes[steps]])) / gain**0.5
        total = 1 + weights.sum(axis=1, keepdims=True)
        blend = (logits + (weights[:, None] @ self._logits[self._by_class[rows]])[:, 0]) / total

        noise = _ROW * rng.standard_normal(logits.shape, np.float32)
        noise += (_STEP * rng.standard_normal((count, width)) + _VIDEO * rng.standard_normal(width))[steps]
        noise[np.arange(len(steps)), classes[steps]] -= rng.normal(*_LOST_LEAD, count)[steps]
        return (blend + doubt * self._margin * noise / total) * rng.uniform(0.6, 1.6)


def _same_tool(labels: Sequence[str], graph: KnowledgeGraph) -> Array:
    tools = graph.handled_by(labels)[1].astype(np.float32)
    return np.where(tools @ tools.T > 0, _SAME_TOOL, 1)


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
