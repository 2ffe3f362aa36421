"""A video, a feature file or a stream as a model's evidence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from kgaa.errors import OptionError
from kgaa.models.evidence import Evidence
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.models.tracker import Track
from kgaa.pipeline.feature_files import finite, is_feature_file, rows_until
from kgaa.pipeline.rows import observed_until
from kgaa.pipeline.sources import Sources
from kgaa.types import Array, Detections, Features, Video

Looks = Callable[[float], Detections]
"""Gives the detections up to a time."""


class _Detecting:
    def __init__(self, model: Model, detections: Looks | None) -> None:
        self._model, self._detections = model, detections

    def detected(self, until: float) -> Evidence | None:
        if not (recogniser := self._model.object_recogniser) or not self._detections:
            return None
        return recogniser(
            self._detections(until).between(until - self._model.observer.settings.memory, until), until
        )


class RecordedClip(_Detecting):
    """It runs only the stages that the model reads. Each gives its results up to a time."""

    def __init__(self, model: Model, features: Callable[[float], Features], detections: Looks) -> None:
        self.features, self.detections = features, cache(detections)
        super().__init__(model, self.detections)
        self._recognised: dict[float, Evidence] = {}

    def recognised(self, until: float) -> Evidence | None:
        if (recogniser := self._model.recogniser) and until not in self._recognised:
            self._recognised[until], _ = recogniser.read(self.features(until))
        return self._recognised.get(until)


class LiveClip(_Detecting):
    """Takes its rows as they come, and keeps no more of them than the model reads."""

    def __init__(self, model: Model, detections: Looks | None) -> None:
        super().__init__(model, detections)
        self._final: tuple[Evidence | None, Any, Track] = None, None, model.tracker.start
        self._newest: tuple[Evidence | None, Any, Track] = self._final

    def add(self, features: Features, final: int) -> None:
        """The first ``final`` of these rows stay. The others make way for the next that come."""
        self._final = self._after(features.part(0, final))
        self._newest = self._after(features.part(final))

    @property
    def track(self) -> Track:
        return self._newest[2]

    def observe(self, until: float, objects: Sequence[str] = ()) -> Observation:
        return self._model.observe(self, until, objects, track=self.track)

    def recognised(self, until: float) -> Evidence | None:
        return self._newest[0]

    def _after(self, features: Features) -> tuple[Evidence | None, Any, Track]:
        (rows, memory, track), model = self._final, self._model
        if not len(features.times):
            return self._final
        assert model.recogniser is not None
        new, memory = model.recogniser.read(features, memory)
        if model.knows_actions:
            track = model.tracker.then(track, new)
        new = replace(new, rows=new.rows if model.observer.settings.reads_features else None, coming=None)
        return model.observer.kept(rows.then(new) if rows else new, float(new.ends[-1])), memory, track


def open_clip(path: Path, until: float | None, model: Model, sources: Sources) -> tuple[RecordedClip, float]:
    """The clip in a file, and where its observation ends."""
    features: Callable[[float], Features] = partial(sources.features, path)
    if is_feature_file(path) and model.knows_actions:
        whole = feature_file(path, model, sources)
        video, features = (
            Video(path, "", float(whole.times[-1]), None, ()),
            partial(rows_until, whole, path=path),
        )
    else:
        video = sources.settings.video(path)
    return RecordedClip(model, features, partial(sources.detections, path)), observed_until(video, until)


def feature_file(path: Path, model: Model, sources: Sources) -> Features:
    if model.object_recogniser:
        raise OptionError(f"{path}: {model.name} also looks for objects; give the video itself")
    return sources.feature_file(path)


def played(clip: LiveClip, features: Features, counts: Array, path: Path) -> Iterator[float]:
    """Gives the clip these rows, and the time whenever it has had each of the rising ``counts`` of them."""
    for first, last in zip([0, *counts], counts, strict=False):
        finite((part := features.part(first, last)).values, path)
        clip.add(part, last - first)
        yield round(float(part.times[-1]), 6)
