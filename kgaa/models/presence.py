"""Whether a row shows the task at all. It needs no training video of anything else."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgaa.models.averages import Average
from kgaa.models.evidence import Sight
from kgaa.types import Array

CHANGE_SECONDS = 0.25


class PresenceMemory(NamedTuple):
    average: Average | None = None
    doubt: float = 0.0
    """The log odds that the task is absent."""
    sight: int = Sight.STILL


@dataclass(frozen=True)
class Presence:
    """Limits on a row's cosine distance from its nearest training row, and on how much it has changed."""

    foreign: float
    """A picture that is further than this is of something else."""
    familiar: float
    """One that is further than this counts only if it moves as the task does, by ``slow`` or more."""
    slow: float
    still: float
    """A picture that changes less than this shows no work."""
    change_seconds: float = CHANGE_SECONDS
    distance_weight: float = 20.0
    change_weight: float = 6.0
    """The nats that a row gives, for each unit by which the logarithm is past its limit."""
    most_doubt: float = 4.0

    def __call__(
        self, values: Array, distances: Array, seconds: Array, whole: Array, memory: PresenceMemory
    ) -> tuple[Array, PresenceMemory]:
        """Each row's ``Sight``. A row that is not ``whole`` came too soon for its change to count."""
        average = Average.of(values, seconds, self.change_seconds, memory.average)
        change = np.linalg.norm(average.change(values), axis=1) + 1e-9
        foreign, unfamiliar = (
            self.distance_weight * np.log(distances.clip(1e-9) / limit)
            for limit in (self.foreign, self.familiar)
        )
        still, slow = (
            self.change_weight * np.log(limit / change + 1e-12) for limit in (self.still, self.slow)
        )
        empty = np.maximum(still, np.minimum(slow, unfamiliar))
        if memory.average is None and self.still:
            empty[0] = 1e-6  # one picture cannot show that anything moves

        sights, (_, doubt, sight) = [], memory
        columns = foreign, empty, unfamiliar > 0, whole
        for other, nobody, new, counts in zip(*(column.tolist() for column in columns), strict=True):
            if counts or other > 0:
                doubt = min(max(doubt + max(other, nobody), -self.most_doubt), self.most_doubt)
                if doubt <= 0:
                    sight = Sight.UNFAMILIAR if new else Sight.TASK
                elif max(other, nobody) > 0:
                    sight = Sight.FOREIGN if other > 0 else Sight.STILL
            sights.append(sight)
        return np.array(sights, np.int8), PresenceMemory(average, doubt, sight)
