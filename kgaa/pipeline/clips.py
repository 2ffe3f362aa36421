"""A video or a feature file as a model's evidence."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from kgaa.errors import OptionError
from kgaa.models.evidence import Evidence
from kgaa.models.model import Model
from kgaa.pipeline.feature_files import is_feature_file, rows_until
from kgaa.pipeline.rows import observed_until
from kgaa.pipeline.sources import Sources
from kgaa.types import Detections, Features, Video


class RecordedClip:
    """It runs only the stages that the model reads. Each gives its results up to a time."""

    def __init__(
        self, model: Model, features: Callable[[float], Features], detections: Callable[[float], Detections]
    ) -> None:
        self._model, self._features, self.detections = model, features, cache(detections)

    def recognised(self, until: float) -> Evidence | None:
        recogniser = self._model.recogniser
        return recogniser(self._features(until)) if recogniser else None

    def detected(self, until: float) -> Evidence | None:
        recogniser = self._model.object_recogniser
        return recogniser(self.detections(until), until) if recogniser else None


def open_clip(path: Path, until: float | None, model: Model, sources: Sources) -> tuple[RecordedClip, float]:
    """The clip in a file, and where its observation ends."""
    features: Callable[[float], Features] = partial(sources.features, path)
    if is_feature_file(path) and model.knows_actions:
        if model.object_recogniser:
            raise OptionError(f"{path}: {model.name} also looks for objects; give the video itself")
        whole = sources.feature_file(path)
        video, features = (
            Video(path, "", float(whole.times[-1]), None, ()),
            partial(rows_until, whole, path=path),
        )
    else:
        video = sources.settings.video(path)
    return RecordedClip(model, features, partial(sources.detections, path)), observed_until(video, until)
