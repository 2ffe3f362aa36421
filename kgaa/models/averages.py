"""Exponential moving averages over rows that come at any times, a few at a time or all at once."""

from typing import NamedTuple, Self

import numpy as np

from kgaa.types import Array

_BLOCK = 64


class Average(NamedTuple):
    """Decaying sums: as they stood before some rows, and then after each."""

    sums: Array
    """(1 + rows, D)"""
    weights: Array
    """(1 + rows, 1) they rise from 0 to 1."""

    @classmethod
    def of(cls, values: Array, seconds: Array, span: float, earlier: Self | None) -> Self:
        """``span`` is the time constant. A row of no ``seconds`` changes nothing."""
        table = np.zeros((1 + len(values), values.shape[1] + 1))
        table[1:, :-1], table[1:, -1] = values, 1
        if earlier:
            table[0] = np.append(earlier.sums[-1], earlier.weights[-1])
        for first in range(0, len(values), _BLOCK):
            steps = np.append(0, seconds[first : first + _BLOCK] / span)
            clock, shares = steps.cumsum(), np.append(1, -np.expm1(-steps[1:]))
            decay = np.tril(np.exp((clock - clock[:, None]).clip(-200, 0))) * shares
            table[first : first + len(clock)] = decay @ table[first : first + len(clock)]
        return cls(table[:, :-1], table[:, -1:])

    @property
    def after(self) -> Array:
        """(rows, D) the mean up to and with each row."""
        return self.sums[1:] / self.weights[1:].clip(1e-12)

    def change(self, values: Array) -> Array:
        """(rows, D) each row's difference from the mean of those before it. The first of all has none."""
        return (values - self.sums[:-1] / self.weights[:-1].clip(1e-12)) * (self.weights[:-1] > 0)
