"""Observations as padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kgaa.models.observation import Observation
from kgaa.types import Array


def padded(arrays: Sequence[Array], value: float = 0) -> Tensor:
    table = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), value, arrays[0].dtype)
    for row, array in zip(table, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(table)


class Batch(NamedTuple):
    rows: Tensor
    times: Tensor
    """(B, T) the end of each row's window, and 0 for padding."""
    seeds: Tensor

    @classmethod
    def of(cls, observations: Sequence[Observation], device: str = "cpu") -> Self:
        times = padded([observation.times for observation in observations]).float()
        rows = padded([observation.values for observation in observations])
        seeds = padded([observation.seeds for observation in observations])
        return cls(*(tensor.to(device) for tensor in (rows, times, seeds)))

    @property
    def now(self) -> Tensor:
        return self.times.amax(1)

    @property
    def valid(self) -> Tensor | None:
        """(B, T) the rows that are not padding, or None if that is all of them."""
        return None if self.times.all() else self.times > 0

    @property
    def seconds(self) -> Tensor:
        """(B, T) the length of each row's window."""
        return self.times.diff(dim=1, prepend=torch.zeros_like(self.times[:, :1])).clamp(min=0)

    def mean(self, rows: Tensor) -> Tensor:
        """The mean over the observed time of something that has a value in each row."""
        return (self.seconds[:, None] @ rows)[:, 0] / self.now[:, None]
