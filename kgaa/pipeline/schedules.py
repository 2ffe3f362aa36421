"""When the detector looks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from kgaa.types import TIME_TOLERANCE, Array


@dataclass(frozen=True)
class Schedule:
    """The ``first`` seconds, and then one ``every`` so many. A checkpoint pins it."""

    first: Sequence[float] = (0, 1, 2, 3, 4, 6)
    every: float = 4

    def before(self, until: float) -> Array:
        return shown_before(np.append(self.first[:-1], np.arange(self.first[-1], until, self.every)), until)

    def endless(self) -> Iterator[float]:
        return chain(self.first[:-1], (self.first[-1] + number * self.every for number in count()))


def shown_before(seconds: Array, until: float) -> Array:
    """Those of the times whose frame is surely shown before ``until``. The first frame always is."""
    return seconds[: max(1, int(np.searchsorted(seconds, until - TIME_TOLERANCE)))]
