"""Detection for a stream: in a process that gives way to the forecasts, or else in turn with them."""

import os
import threading
from concurrent.futures import BrokenExecutor, Future

import numpy as np

from kgaa.batch.job import Job
from kgaa.batch.workers import DIED, processes
from kgaa.errors import KgaaError
from kgaa.pipeline.objects import ObjectStage
from kgaa.types import TIME_TOLERANCE, Array, Detections, Picture

SOURCE = "the stream"

_stage: ObjectStage


class InlineDetector:
    """Inspects every frame that it is offered, at once, and keeps what it finds for ``memory`` seconds."""

    def __init__(self, stage: ObjectStage, memory: float) -> None:
        self._stage, self._memory = stage, memory
        self.reset()

    def reset(self) -> None:
        nothing = np.zeros(0, np.float32)
        empty = Detections(
            nothing, np.zeros(0, str), nothing, np.zeros((0, 4)), np.zeros(0), self._stage.recipe
        )
        self._found = [empty]

    def offer(self, seconds: float, picture: Picture) -> None:
        self._found.append(self._stage.look(picture(None), seconds, SOURCE))

    def before(self, until: float) -> Detections:
        """What has been found so far, in the frames before ``until``."""
        count = len(self._found)  # another thread may be adding to it
        self._found[:count] = [
            self._found[0].then(*self._found[1:count]).between(until - self._memory, np.inf)
        ]
        return self._found[0].before(max(until - TIME_TOLERANCE, TIME_TOLERANCE))

    def close(self) -> None:
        """There is nothing to end."""


class BackgroundDetector(InlineDetector):
    """While the detector is busy, only the newest frame waits for it."""

    def __init__(self, stage: ObjectStage, memory: float, job: Job) -> None:
        self._lock = threading.RLock()
        self._busy = False
        self._failure: BaseException | None = None
        super().__init__(stage, memory)
        self._process = processes(1, _settle, job.for_workers())
        self._process.submit(int)  # starts it now, before the first frame

    def reset(self) -> None:
        with self._lock:
            super().reset()
            self._waiting: tuple[Array, float] | None = None

    def offer(self, seconds: float, picture: Picture) -> None:
        with self._lock:
            self._waiting = picture(None), seconds
            self._hand_over()

    def before(self, until: float) -> Detections:
        if isinstance(self._failure, BrokenExecutor):
            raise KgaaError(f"{DIED}; run again") from self._failure
        if self._failure:
            raise self._failure
        return super().before(until)

    def close(self) -> None:
        with self._lock:
            self._failure = self._failure or KgaaError("this stream is closed; make another")
        self._process.shutdown(kill_workers=True)

    def _hand_over(self) -> None:
        if self._busy or self._failure or self._waiting is None:
            return
        found, frame, self._waiting, self._busy = self._found, self._waiting, None, True

        def done(result: Future[Detections]) -> None:
            with self._lock:
                self._busy, self._failure = False, self._failure or result.exception()
                if not self._failure:
                    found.append(result.result())  # after a reset, this list is no longer read
                self._hand_over()

        try:
            self._process.submit(_look, *frame).add_done_callback(done)
        except BrokenExecutor as error:
            self._failure = error


def _settle(job: Job) -> None:
    global _stage
    if hasattr(os, "nice"):
        os.nice(19)
    assert isinstance(job.stage, ObjectStage)
    _stage = job.stage


def _look(rgb: Array, seconds: float) -> Detections:
    return _stage.look(rgb, seconds, SOURCE)
