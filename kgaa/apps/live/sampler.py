"""Keeps the frames that the coming windows need, and says when a window has closed."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from kgaa.pipeline.backbones.windows import Windows
from kgaa.pipeline.rows import SECOND, microseconds
from kgaa.pipeline.schedules import Schedule
from kgaa.types import TIME_TOLERANCE, Array, Features, Picture


@dataclass
class Moment:
    """A time to forecast at, with the rows that are new since the one before."""

    until: float
    ends: Array
    final: Array
    """Which of the rows will be the same at later moments."""
    times: Array
    """(rows, frames)"""
    lacking: deque[int]
    frames: dict[int, Any] = field(default_factory=dict)
    rows: Features | None = None
    closed_at: float = 0.0
    """By ``time.monotonic``."""


class FrameSampler:
    """It takes the frames that a file's stages take. It does no slow work, so a camera never waits."""

    def __init__(
        self,
        windows: Windows,
        schedule: Schedule,
        inspect: Callable[[float, Picture], None] | None,
        live: bool,
        end: float = np.inf,
    ) -> None:
        """``inspect`` gets the frames of the ``schedule``. If ``live``, a gap in time is skipped."""
        self._windows, self._inspect, self._live, self._end = windows, inspect, live, end
        self._period = windows.stride / windows.rate
        self._schedule = schedule.endless()
        self._due = next(self._schedule)
        self._coming: deque[Moment] = deque()
        self._planned = 0
        self._shown: Picture | None = None

    def add(self, seconds: float, picture: Picture, taken_at: float) -> list[Moment]:
        """The moments that this frame closes. Until it came, the one before was on screen."""
        shown, self._shown, past = self._shown, picture, seconds - TIME_TOLERANCE
        if shown is None:
            return []
        due = []
        while self._due < min(past, self._end - TIME_TOLERANCE) or self._due == 0 < past:
            due.append(float(self._due))
            self._due = next(self._schedule)
        for time in due[-1:] if self._live else due:
            if self._inspect:
                self._inspect(time, shown)

        self._plan(seconds)
        prepared = cache(partial(self._windows.prepare, shown))
        for moment in self._coming:
            while moment.lacking and moment.lacking[0] / SECOND < past:
                moment.frames[moment.lacking[0]] = prepared()
                moment.lacking.popleft()  # only now, since another thread may be asking for ``filled``
        closed = []
        while self._coming and self._has_closed(self._coming[0], seconds):
            closed.append(moment := self._coming.popleft())
            moment.closed_at = taken_at - (seconds - moment.until) * self._live
        return closed[-1:] if self._live else closed

    @property
    def filled(self) -> Moment | None:
        """The next moment, once it has all its frames. With I3D-R50 that is a quarter of a second early."""
        with suppress(IndexError):
            if not (moment := self._coming[0]).lacking:
                return moment
        return None

    def _has_closed(self, moment: Moment, seconds: float) -> bool:
        return not moment.lacking and min(seconds, self._due) >= moment.until - TIME_TOLERANCE

    def _plan(self, seconds: float) -> None:
        """Know every moment that needs a frame from before ``seconds``."""
        if self._live:
            self._planned = max(self._planned, int(seconds / self._period) - 1)
        while not self._coming or self._coming[-1].times[0, 0] <= seconds * SECOND:
            before = float(microseconds(self._planned * self._period) / SECOND)
            if before >= self._end:
                return
            self._planned += 1
            until = min(float(microseconds(self._planned * self._period) / SECOND), self._end)
            ends = self._windows.ends(until)
            then, now, at_last = (self._windows.keys(ends, time) for time in (before, until, np.inf))
            new = (ends > microseconds(before)) | (then != at_last)
            times = self._windows.times(now[new])
            lacking = deque(np.unique(times).tolist())
            self._coming.append(Moment(until, ends[new], (now == at_last)[new], times, lacking))
