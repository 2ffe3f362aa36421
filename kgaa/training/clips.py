"""What a training example shows the model, for each kind of input."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from kgaa.datasets.dataset import Timeline
from kgaa.models.evidence import Clip, Unseen
from kgaa.training.augment.corruption import CLEAN, Misrecogniser, state_steps
from kgaa.training.augment.timelines import StepSequence, Variations
from kgaa.training.data import TrainingData
from kgaa.training.replay import Recordings, ReplayedClip, tracked
from kgaa.types import Segment

_LOOSELY_STATED = 0.2
_STATES_STEPS = 0.08
_DETECTOR_FAILS = 0.3


class Shown(NamedTuple):
    """The arguments of ``Observer.observe``."""

    clip: Clip
    until: float
    objects: Sequence[str] = ()
    steps: Sequence[Segment] = ()
    past: Sequence[Segment] = ()


class Clips(Protocol):
    def __call__(self, sequence: StepSequence, until: float, rng: np.random.Generator) -> Shown | None:
        """The sequence at ``until``, or at the nearest instant at which it can be shown before its end."""


def clips_for(
    data: TrainingData,
    timelines: Sequence[Timeline],
    variations: Variations,
    augments: bool,
    reads_features: bool,
) -> Clips:
    if data.input.recorded:
        return _recorded(Recordings(data, timelines, variations), data.labels, augments, reads_features)
    return _simulated(data) if data.input.simulated else _stated(data, variations, augments)


def _recorded(recordings: Recordings, labels: Sequence[str], augments: bool, reads_features: bool) -> Clips:
    def show(sequence: StepSequence, until: float, rng: np.random.Generator) -> Shown | None:
        if (until := recordings.instant(sequence, until)) >= sequence.bounds[-1] - 1e-3:
            return None
        noisy, fails, states = augments & (rng.random(3) < (1 - CLEAN, _DETECTOR_FAILS, _STATES_STEPS))
        if reads_features:
            rows = recordings.features(sequence, until)
        else:
            rows = recordings.recognised(sequence, until, rng if noisy else None)
        clip = ReplayedClip(rows, None if fails else recordings.detected(sequence, until))
        steps = state_steps(sequence.segments(labels), until, rng) if states else ()
        return Shown(clip, until, steps=steps, past=tracked(rows, sequence, until))

    return show


def _stated(data: TrainingData, variations: Variations, augments: bool) -> Clips:
    misrecognise = Misrecogniser(data.labels, data.graph, variations) if data.input.mistaken else None

    def show(sequence: StepSequence, until: float, rng: np.random.Generator) -> Shown:
        segments = (misrecognise(sequence, until, rng) if misrecognise else sequence).segments(data.labels)
        loosely = augments and rng.random() < _LOOSELY_STATED
        return Shown(Unseen(), until, steps=state_steps(segments, until, rng) if loosely else segments)

    return show


def _simulated(data: TrainingData) -> Clips:
    from kgaa.training.augment.simulation import Simulator  # it imports torchvision, which takes seconds

    simulator = Simulator(data.graph)

    def show(sequence: StepSequence, until: float, rng: np.random.Generator) -> Shown:
        clip, objects, steps = simulator(sequence.segments(data.labels), until, rng)
        return Shown(clip, until, objects, steps)

    return show
