"""Replays the training videos' rows and detections along any sequence of their steps.

Each step brings the rows that end in it. A cut falls on the end of a row and shows the rows up to there, so
on a video's own timeline the evidence is what a forecast at that instant would get.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgaa.datasets.dataset import Timeline
from kgaa.knowledge.names import is_background
from kgaa.models.evidence import Evidence, softmax
from kgaa.models.recognisers import objects_of
from kgaa.training.augment.corruption import LogitNoise
from kgaa.training.augment.timelines import StepSequence, Variations
from kgaa.training.data import OBJECT_RECOGNISER, SCHEDULE, TrainingData
from kgaa.types import Array, Segment, rows_by

_SAMPLE_EDGES = 1 - np.append(np.linspace(1, 0, 48, endpoint=False) ** 2, 0)
"""Noise is drawn for this many spans, as shares of the observed time. They crowd towards the present."""


class Recordings:
    """Every training video's out-of-fold logits and detections, in flat tables."""

    def __init__(self, data: TrainingData, timelines: Sequence[Timeline], variations: Variations) -> None:
        assert data.fitted is not None
        self._data, self._timelines, self._variations = data, timelines, variations
        recipe = data.recipes["features"]
        self._lag = (recipe.window or 1 / (recipe.rate or 1)) / 2
        self._unfinished = int(np.ceil(recipe.lookahead * (recipe.rate or 1) - 1e-6))
        """The rows before a cut that saw past it. A forecast computes them again; training drops them."""

        videos = [data.fitted.videos[timeline.name] for timeline in timelines]
        self._logits = np.concatenate([video.logits for video in videos])
        classes = np.concatenate([video.classes for video in videos])
        self._noise = LogitNoise(self._logits, classes, data.fitted.margin, data.labels, data.graph)
        # All the videos lie end to end on one clock, far enough apart for rows that outlast their labels.
        self._origins = np.cumsum(
            [0, *(max(v.ends[-1], t.duration) + 1 for v, t in zip(videos, timelines, strict=True))]
        )
        self._starts, ends = (
            at + self._origins[variations.videos] for at in (variations.starts, variations.ends)
        )
        self._lengths, self._ends = ends - self._starts, self._on_clock([video.ends for video in videos])
        self._firsts, self._lasts = (np.searchsorted(self._ends, at + 1e-6) for at in (self._starts, ends))

        if data.detections:
            found, self._objects = (
                [data.detections[timeline.name] for timeline in timelines],
                objects_of(data.graph),
            )
            self._inspected = self._on_clock([one.inspected for one in found])
            tables = (one.by_frame for one in found)
            self._scores = np.concatenate(
                [table @ (np.array(names, str)[:, None] == self._objects) for names, table in tables]
            )

    def instant(self, sequence: StepSequence, until: float) -> float:
        """The last end of a row by ``until``, or else the first that there is."""
        ends = self._rows(sequence)[1][self._unfinished :]
        return round(float(ends[max(rows_by(ends, until) - 1, 0)]), 9) if len(ends) else np.inf

    def recognised(self, sequence: StepSequence, until: float, rng: np.random.Generator | None) -> Evidence:
        """With ``rng`` the logits are corrupted, as they might be on new people and places."""
        rows, ends = self._rows(sequence)
        count = rows_by(ends, until) - self._unfinished
        if rng is None:
            scores, instants = softmax(self._logits[rows[:count]]), (ends[:count] - self._lag).clip(0)
            return Evidence.of_rows(self._data.labels, ends[:count], instants, scores)
        edges = until * _SAMPLE_EDGES
        middles = (edges[1:] + edges[:-1]) / 2
        chosen = np.searchsorted(ends[: count - 1], middles)
        places = np.searchsorted(sequence.bounds[1:-1], ends[chosen] - self._lag)
        logits = self._noise(self._logits[rows[chosen]], sequence.classes, places, rng)
        return Evidence.of_rows(self._data.labels, edges[1:], middles, softmax(logits))

    def features(self, sequence: StepSequence, until: float) -> Evidence:
        """For the published recipe, which reads a video's own rows: their values, beside their scores."""
        assert self._data.features_of is not None and self._data.fitted is not None
        timeline = self._timelines[self._variations.videos[sequence.steps[0]]]
        video, features = self._data.fitted.videos[timeline.name], self._data.features_of(timeline, until)
        scores = softmax(video.logits[(np.searchsorted(video.ends, features.times + 1e-6) - 1).clip(0)])
        return Evidence.of_features(self._data.labels, features, scores, rows=features.values)

    def detected(self, sequence: StepSequence, until: float) -> Evidence | None:
        """Each time on the schedule gets the last frame that was inspected by that point of its step."""
        if not self._data.detections:
            return None
        inspected = SCHEDULE.before(until)
        places = np.searchsorted(sequence.bounds[1:-1], inspected, "right")
        shares = (inspected - sequence.bounds[places]) / np.diff(sequence.bounds)[places]
        steps = sequence.steps[places]
        frames = (
            np.searchsorted(self._inspected, self._starts[steps] + shares * self._lengths[steps] + 1e-6) - 1
        )
        return OBJECT_RECOGNISER.evidence(self._objects, self._scores[frames], inspected, until)

    def _on_clock(self, times: list[Array]) -> Array:
        return np.concatenate([own + origin for own, origin in zip(times, self._origins, strict=False)])

    def _rows(self, sequence: StepSequence) -> tuple[Array, Array]:
        """The rows of the sequence's steps, and when each ends once its step is stretched."""
        steps = sequence.steps
        counts = self._lasts[steps] - self._firsts[steps]
        rows = np.arange(counts.sum()) + np.repeat(self._lasts[steps] - counts.cumsum(), counts)
        stretch = np.diff(sequence.bounds) / self._lengths[steps]
        since = self._ends[rows] - np.repeat(self._starts[steps], counts)
        return rows, np.repeat(sequence.bounds[:-1], counts) + since * np.repeat(stretch, counts)


@dataclass(frozen=True)
class ReplayedClip:
    """At one instant."""

    rows: Evidence
    objects: Evidence | None

    def recognised(self, until: float) -> Evidence:
        return self.rows

    def detected(self, until: float) -> Evidence | None:
        return self.objects


def tracked(rows: Evidence, sequence: StepSequence, until: float) -> list[Segment]:
    """Stands for the tracker, which is too slow for every example: each step is what its rows mostly show."""
    places = np.searchsorted(sequence.bounds[1:-1], rows.instants)
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    actions = (
        np.add.reduceat(rows.scores * (rows.ends - rows.starts)[:, None], firsts).argmax(axis=1).tolist()
    )
    bounds = [*rows.starts[firsts].tolist(), until]
    steps = (Segment(rows.nodes[action], bounds[i], bounds[i + 1]) for i, action in enumerate(actions))
    return [step for step in steps if not is_background(step.action)]
