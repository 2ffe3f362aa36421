"""Ways in which a run may go on, drawn from the tracker's belief and its prior."""

from typing import NamedTuple

import numpy as np

from kgaa.models.beam import Beam, Filter
from kgaa.types import Array

COUNT = 256

_MOST_STEPS = 200


class Rollouts(NamedTuple):
    """Each has stretches that are in turn a step and the pause after it. Some have no length."""

    classes: Array
    ends: Array
    """(rollouts, stretches) in seconds from now. The last of each is the end of its run."""

    def at(self, seconds: Array, scales: Array | float = 1.0) -> Array:
        """(rollouts, times) the stretch at each of these rising times. After the run's end there is none."""
        firsts = np.searchsorted(seconds, self.ends * np.reshape(scales, (-1, 1)))
        passed = np.zeros((len(firsts), len(seconds) + 1), int)
        np.add.at(passed, (np.arange(len(firsts))[:, None], firsts), 1)
        return passed.cumsum(axis=1)[:, :-1]

    def chances(self, seconds: Array, size: int, scales: Array | float = 1.0) -> Array:
        """(times, ``size``) each class's share of the rollouts. The others are over."""
        classes = np.take_along_axis(
            np.pad(self.classes, ((0, 0), (0, 1)), constant_values=size), self.at(seconds, scales), 1
        )
        return shares_of(classes, size + 1)[:, :-1]


def shares_of(classes: Array, size: int) -> Array:
    """(times, ``size``) from (rollouts, times) classes."""
    times = classes.shape[1]
    counts = np.bincount((classes + size * np.arange(times)).ravel(), minlength=size * times)
    return counts.reshape(times, size) / len(classes)


def roll_out(model: Filter, beam: Beam, now: float) -> Rollouts:
    """The draws are seeded, so one belief always gives the same."""
    procedure, size, rng = model.procedure, model.procedure.size, np.random.default_rng(0)
    drawn = np.searchsorted(beam.weights.cumsum()[:-1], (np.arange(COUNT) + 0.5) / COUNT)
    steps, done, working, chances = (
        column[drawn] for column in (beam.steps, beam.done, beam.working, model.following(beam))
    )
    ages = now - np.where(working, beam.since[drawn], beam.ended[drawn])
    classes, lengths, going = [], [], np.ones(COUNT, bool)
    for _ in range(_MOST_STEPS):
        own, pause, pauses, pick = rng.uniform(0.005, 0.995, (4, COUNT))
        left = procedure.steps.left(steps.clip(max=size - 1), ages * working, own) * working * going
        pausing = np.where(working, pauses < procedure.pausing[steps], True)
        waits = procedure.pauses.left(steps, ages * ~working, pause) * pausing
        classes += [steps, np.full(COUNT, size)]
        steps = (chances.cumsum(axis=1)[:, :-1] < pick[:, None]).sum(axis=1)
        going &= steps < size
        lengths += [left, waits * going]
        if not going.any():
            break
        done[going, steps[going]] = True
        chances, ages, working = procedure.order.chances(steps, done), 0 * ages, np.ones(COUNT, bool)
    return Rollouts(np.transpose(classes), np.cumsum(lengths, axis=0).T)
