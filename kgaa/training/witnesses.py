"""What is known of a training timeline at its cut, for each kind of input."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kgaa.models.recogniser import recognised_scores
from kgaa.pipeline.objects import grid
from kgaa.pipeline.observation import Sightings
from kgaa.pipeline.predictor import recognised_names
from kgaa.training.corruption import Blur, Misrecogniser, state_steps
from kgaa.training.data.dataset import Timeline
from kgaa.training.material import Material
from kgaa.training.variation import Course, Variations
from kgaa.types import Array, Detections, Features, Recipe

Witness = Callable[[Course, float, np.random.Generator], Sightings]

_LOOSELY_STATED = 0.2
_STATES_STEPS = 0.08
_DETECTOR_FAILS = 0.3
_SAMPLE_SHARES = 1 - np.append(np.linspace(1, 0, 48, endpoint=False) ** 2, 0)
"""Where a varied timeline's rows end, as shares of the observed time. They crowd towards the present."""


def witness_for(
    material: Material, timelines: Sequence[Timeline], variations: Variations, varied: bool
) -> Witness:
    labels = material.labels
    if material.input == "sightings":
        from kgaa.training.simulation import Simulator  # it imports torchvision, which takes seconds

        simulator = Simulator(material.graph)
        return lambda course, until, rng: simulator.sight(course.segments(labels), until, rng)
    if material.input == "features":
        footage = _Footage(material, timelines, variations)
        return footage.varied if varied else footage.as_recorded
    misrecognise = Misrecogniser(labels, material.graph, variations)

    def steps(course: Course, until: float, rng: np.random.Generator) -> Sightings:
        if material.input == "noisy-labels":
            course = misrecognise(course, until, rng)
        segments = course.segments(labels)
        loosely = varied and rng.random() < _LOOSELY_STATED
        return Sightings(None, None, [], state_steps(segments, until, rng) if loosely else segments)

    return steps


class _Footage:
    """Each step brings the first pass's scores and the detections from the video that it came from."""

    def __init__(self, material: Material, timelines: Sequence[Timeline], variations: Variations) -> None:
        assert material.first_pass is not None
        self._material, self._timelines, self._variations = material, timelines, variations
        self._names = recognised_names(material.labels, material.graph)
        videos = [material.first_pass.videos[timeline.name] for timeline in timelines]
        self._logits = np.concatenate([video.logits for video in videos])
        classes = np.concatenate([video.classes for video in videos])
        self._blur = Blur(self._logits, classes, material.first_pass.margin, material.labels, material.graph)
        self._rows = self._ranges([video.middles for video in videos])
        self._sightings: Array | None = None
        if material.detections:
            found = [material.detections[timeline.name] for timeline in timelines]
            self._objects = np.array([node.name for node in material.graph.of_kind("object")])
            self._frames, self._recipe = self._ranges([one.inspected for one in found]), found[0].recipe
            self._sightings = np.concatenate(
                [
                    one.by_frame[1] @ (np.array(one.by_frame[0], str)[:, None] == self._objects)
                    for one in found
                ]
            )

    def _ranges(self, times: list[Array]) -> tuple[Array, Array]:
        """Each step's first row among all the videos' rows, and how many it has. It has at least one."""
        firsts, counts, offset = [], [], 0
        for video, own in enumerate(times):
            steps = self._variations.own_steps(video)
            first, last = (
                np.searchsorted(own, at[steps]) for at in (self._variations.starts, self._variations.ends)
            )
            firsts.append(offset + np.where(last > first, first, first - 1).clip(0))
            counts.append((last - first).clip(1))
            offset += len(own)
        return np.concatenate(firsts), np.concatenate(counts)

    @staticmethod
    def _at(course: Course, times: Array, ranges: tuple[Array, Array]) -> tuple[Array, Array]:
        """The place in the course of the step at each time, and the row that shows that moment of it."""
        position = np.interp(times, course.bounds, np.arange(len(course.bounds)))
        places = position.astype(int).clip(max=len(course.steps) - 1)
        first, count = (column[course.steps[places]] for column in ranges)
        return places, first + np.minimum(((position - places) * count).astype(int), count - 1)

    def _features(self, course: Course, until: float, rng: np.random.Generator | None) -> Features:
        bounds, classes = until * _SAMPLE_SHARES, len(self._material.labels)
        places, rows = self._at(course, (bounds[1:] + bounds[:-1]) / 2, self._rows)
        logits = self._logits[rows]
        if rng is not None:
            logits = self._blur(logits, course.classes, places, rng)
        return Features(logits, bounds[1:], recognised_scores(logits, classes), self._names, _NO_RECIPE)

    def _detections(self, course: Course, until: float) -> Detections | None:
        if self._sightings is None:
            return None
        inspected = grid(until)
        table = self._sightings[self._at(course, inspected, self._frames)[1]]
        frames, columns = np.nonzero(table)
        boxes = np.zeros((len(frames), 4))
        return Detections(
            inspected[frames], self._objects[columns], table[frames, columns], boxes, inspected, self._recipe
        )

    def varied(self, course: Course, until: float, rng: np.random.Generator) -> Sightings:
        detections = None if rng.random() < _DETECTOR_FAILS else self._detections(course, until)
        steps = (
            state_steps(course.segments(self._material.labels), until, rng)
            if rng.random() < _STATES_STEPS
            else []
        )
        return Sightings(self._features(course, until, rng), detections, [], steps)

    def as_recorded(self, course: Course, until: float, rng: np.random.Generator) -> Sightings:
        """The video's own feature values, for the published recipe, with the first pass's scores as seeds."""
        assert self._material.features_of is not None
        features = self._material.features_of(
            self._timelines[self._variations.videos[course.steps[0]]], until
        )
        logits = self._logits[self._at(course, features.times - features.times[0] / 2, self._rows)[1]]
        scores = recognised_scores(logits, len(self._material.labels))
        return Sightings(
            replace(features, class_scores=scores, classes=self._names),
            self._detections(course, until),
            [],
            [],
        )


_NO_RECIPE = Recipe("varied", "", "")
