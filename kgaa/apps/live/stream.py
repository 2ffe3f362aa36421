"""``Forecaster.stream``: frames in, and a forecast out as each window closes."""

import math
import time
import weakref
from typing import Self

import numpy as np

from kgaa.apps.live.detection import SOURCE, BackgroundDetector, InlineDetector
from kgaa.apps.live.sampler import FrameSampler, Moment
from kgaa.batch.job import Job
from kgaa.errors import ModelError, OptionError
from kgaa.models.model import Model
from kgaa.pipeline.clips import LiveClip
from kgaa.pipeline.forecast import Horizon, forecast
from kgaa.pipeline.rows import SECOND
from kgaa.pipeline.schedules import Schedule
from kgaa.pipeline.sources import Sources
from kgaa.runtime.targets import Target
from kgaa.types import Array, Features, LiveForecast, Picture
from kgaa.video.feeds import picture_of
from kgaa.video.index import MAX_HOURS


class Stream:
    """It follows one run after another. Its times count from the first frame after it was made or reset."""

    def __init__(
        self, model: Model, sources: Sources, horizon: Horizon, objects: list[str], live: bool
    ) -> None:
        self._model, self._horizon, self._objects, self._live = model, horizon, objects, live
        self._features = sources.feature_stage(SOURCE)
        self._windows, self._recipe = self._features.windows(), self._features.recipe
        self._detector: InlineDetector | None = None
        self._schedule = Schedule()
        if model.object_recogniser:
            stage, job = sources.object_stage(SOURCE), Job(sources.make_object_stage, sources.settings, None)
            memory = model.observer.settings.memory
            self._detector = BackgroundDetector(stage, memory, job) if live else InlineDetector(stage, memory)
            self._schedule = stage.schedule
            weakref.finalize(self, self._detector.close)
        self.reset()
        if live and (target := self._features.model.verdict):
            self._warm_up(target)

    def push(self, rgb: Array, seconds: float) -> LiveForecast | None:
        """Give a (height, width, 3) uint8 frame and its time. If it closes a window, get a forecast."""
        taken_at, answer = time.monotonic(), None
        for moment in self.collect(seconds, picture_of(rgb), taken_at):
            answer = self.answer(moment)
        if answer is None:
            self.encode_ahead()
        return answer

    def reset(self, end: float = np.inf) -> None:
        """Forget all that was seen. ``end`` is the length of the frames to come, if that is known."""
        if self._detector:
            self._detector.reset()
        inspect = self._detector.offer if self._detector else None
        self._sampler = FrameSampler(self._windows, self._schedule, inspect, self._live, end)
        self._clip = LiveClip(self._model, self._detector.before if self._detector else None)
        self._span: tuple[float, float] | None = None

    def close(self) -> None:
        """End the detector's process."""
        if self._detector:
            self._detector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def collect(self, seconds: float, picture: Picture, taken_at: float) -> list[Moment]:
        """The quick half of ``push``. It may run on another thread than ``answer``."""
        first, last = self._span or (seconds, seconds)
        if not (math.isfinite(seconds) and seconds >= last):
            raise OptionError(
                f"a frame at {seconds:g} s follows one at {last:g} s; push them in order, or reset"
            )
        if seconds - first > MAX_HOURS * 3600 + 1:
            raise OptionError(f"a stream may last {MAX_HOURS} hours; give times in seconds, or start again")
        self._span = first, seconds
        return self._sampler.add(seconds - first, picture, taken_at)

    def encode_ahead(self) -> None:
        """Encode the next window if it has its frames, so that little is left to do when it closes."""
        if (moment := self._sampler.filled) and moment.rows is None:
            moment.rows = self._encoded(moment)

    def answer(self, moment: Moment) -> LiveForecast:
        self._clip.add(moment.rows or self._encoded(moment), int(moment.final.sum()))
        answer = forecast(self._clip.observe(moment.until, self._objects), self._model, self._horizon)
        age = max(time.monotonic() - moment.closed_at, 0) * self._live
        return LiveForecast(**vars(answer), age=round(age, 3))

    def _encoded(self, moment: Moment) -> Features:
        windows = [
            self._windows.stack([moment.frames[time] for time in row]) for row in moment.times.tolist()
        ]
        target = self._features.target_for(windows)
        rows, labels = zip(*self._features.encode(iter(windows), target), strict=True)
        values, scores = (np.stack([row[name] for row in rows]) for name in ("values", "class_scores"))
        if not np.isfinite(values).all():
            raise ModelError(f"{self._recipe.model} gave NaN; check its weights or use --precision fp32")
        return Features(values, moment.ends / SECOND, scores, tuple(labels[0]), self._recipe)

    def _warm_up(self, target: Target) -> None:
        """Load the networks now, so that the first forecast is as prompt as the others."""
        count = self._windows.times(np.zeros(1, np.int64)).shape[1]
        for levels in (1, 256):  # int8 leaves a blank window to another network
            rgb = np.random.default_rng(0).integers(levels, size=(256, 256, 3), dtype=np.uint8)
            window = self._windows.stack([self._windows.prepare(picture_of(rgb))] * count)
            list(self._features.encode(iter([window]), target))
