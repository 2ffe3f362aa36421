"""One video's results for one recipe: rows named by their time, in blocks that never change."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import read_arrays, write_arrays
from kgaa.types import Array

ROWS_PER_BLOCK = 32

Row = dict[str, Array]


class Blocks:
    """Block n holds rows ``32 n`` to ``32 n + 31`` of the video's schedule, in ``NNNNNN.h5``.

    Rows that do not fill a block, or that lie off the schedule as the window ending at ``--until`` does,
    go in part files, ``NNNNNN.KEY.h5``. Times are whole microseconds, so that they compare exactly.
    """

    def __init__(self, folder: Path, schedule: Array, about: Mapping[str, Any]) -> None:
        self._folder = folder
        self._schedule = schedule
        self._about = about
        self._parts: dict[str, list[Path]] = {}
        for path in sorted(folder.glob("*.*.h5")):
            self._parts.setdefault(path.name.partition(".")[0], []).append(path)
        self.rows: dict[int, Row] = {}
        self.labels: list[str] = []

    def by_block(self, times: Array) -> list[tuple[int, list[int]]]:
        """Rising times, grouped by the block that they fall in."""
        blocks: dict[int, list[int]] = {}
        numbers = np.searchsorted(self._schedule, times) // ROWS_PER_BLOCK
        for number, time in zip(numbers.tolist(), times.tolist(), strict=True):
            blocks.setdefault(number, []).append(time)
        return list(blocks.items())

    def load(self, number: int, times: Iterable[int]) -> list[int]:
        """Read a block into ``rows``, and return those of ``times`` that it does not hold."""
        missing = list(times)
        for path in (self._folder / f"{number:06d}.h5", *self._parts.get(f"{number:06d}", ())):
            if missing and (stored := read_arrays(path)):
                columns, about = stored
                self.labels = about["labels"]
                for i, time in enumerate(columns.pop("microseconds").tolist()):
                    self.rows[time] = {name: column[i] for name, column in columns.items()}
                missing = [time for time in missing if time not in self.rows]
        return missing

    def save(self, number: int, new: dict[int, Row]) -> None:
        """Store new rows of a block, and the block itself if they complete it."""
        self.rows |= new
        scheduled = self._schedule[number * ROWS_PER_BLOCK : (number + 1) * ROWS_PER_BLOCK].tolist()
        loose = set(new)
        if loose & set(scheduled) and all(time in self.rows for time in scheduled):
            self._write(f"{number:06d}.h5", scheduled)
            loose -= set(scheduled)
        if loose:
            self._write(f"{number:06d}.{key_of(sorted(loose))[:12]}.h5", sorted(loose))

    def columns(self, times: list[int]) -> Row:
        return {name: np.stack([self.rows[time][name] for time in times]) for name in self.rows[times[0]]}

    def _write(self, name: str, times: list[int]) -> None:
        arrays = {"microseconds": np.array(times, np.int64), **self.columns(times)}
        write_arrays(self._folder / name, arrays, {**self._about, "labels": self.labels})
