"""``Forecaster.stream``: frames in, and a forecast out as each window closes."""

import math
import time
import weakref
from typing import Self

import numpy as np

from kgaa.errors import ModelError, OptionError
from kgaa.models.runtime import Target
from kgaa.pipeline.forecast import Evidence, ForecastStage, Reach
from kgaa.pipeline.job import Job
from kgaa.pipeline.live.lookout import SOURCE, Lookout, SideLookout
from kgaa.pipeline.live.shutter import Moment, Shutter
from kgaa.pipeline.rows import SECOND, is_blank
from kgaa.pipeline.sources import Sources
from kgaa.storage.video.feeds import picture_of
from kgaa.storage.video.index import MAX_HOURS
from kgaa.types import Array, Features, LiveForecast, Picture


class Stream:
    """One activity at a time. Its times count from the first frame after it was made or reset."""

    def __init__(
        self, stage: ForecastStage, sources: Sources, reach: Reach, objects: list[str], live: bool
    ) -> None:
        self._stage, self._reach, self._objects, self._live = stage, reach, objects, live
        self._features = sources.feature_stage(SOURCE)
        self._windows, self._recipe = self._features.windows(), self._features.recipe
        self._lookout: Lookout | None = None
        if stage.predictor.checkpoint.reads_objects:
            detector, job = (
                sources.object_stage(SOURCE),
                Job(sources.make_object_stage, sources.settings, None),
            )
            self._lookout = SideLookout(detector, job) if live else Lookout(detector)
            weakref.finalize(self, self._lookout.close)
        self.reset()
        if live and (target := self._features.backbone.model.verdict):
            self._warm_up(target)

    def push(self, rgb: Array, seconds: float) -> LiveForecast | None:
        """Give a (height, width, 3) uint8 frame and its time. If it closes a window, get a forecast."""
        taken_at, forecast = time.monotonic(), None
        for moment in self.collect(seconds, picture_of(rgb), taken_at):
            forecast = self.answer(moment)
        if forecast is None:
            self.encode_ahead()
        return forecast

    def reset(self, end: float = np.inf) -> None:
        """Forget all that was seen. ``end`` is the length of the frames to come, if that is known."""
        if self._lookout:
            self._lookout.reset()
        self._shutter = Shutter(
            self._windows, self._lookout.offer if self._lookout else None, self._live, end
        )
        self._rows: Features | None = None
        self._span: tuple[float, float] | None = None

    def close(self) -> None:
        """End the detector's process."""
        if self._lookout:
            self._lookout.close()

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
            raise OptionError(
                f"one activity may last {MAX_HOURS} hours; give times in seconds, or start again"
            )
        self._span = first, seconds
        return self._shutter.add(seconds - first, picture, taken_at)

    def encode_ahead(self) -> None:
        """Encode the next window if it has its frames, so that little is left to do when it closes."""
        if (moment := self._shutter.filled) and moment.rows is None:
            moment.rows = self._encoded(moment)

    def answer(self, moment: Moment) -> LiveForecast:
        predictor = self._stage.predictor
        rows = predictor.observer.essentials(predictor.first_pass(moment.rows or self._encoded(moment)))
        rows = self._rows.then(rows) if self._rows else rows
        self._rows = rows.first(len(rows.times) - int((~moment.final).sum()))
        detections = self._lookout.before(moment.until) if self._lookout else None
        forecast = self._stage(Evidence(moment.until, rows, detections, self._objects), self._reach).forecast
        return LiveForecast(**vars(forecast), age=round(max(time.monotonic() - moment.closed_at, 0), 3))

    def _encoded(self, moment: Moment) -> Features:
        model = self._features.backbone.model
        windows = [
            self._windows.stack([moment.frames[time] for time in row]) for row in moment.times.tolist()
        ]
        if model.verdict is None and is_blank(windows[-1]) and self._live:
            target = model.targets[-1]
        else:
            target = model.verdict or model.trial(windows[-1][None])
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
