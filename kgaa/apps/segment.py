"""``kgaa segment``: the steps of whole videos."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kgaa.batch.videos import as_paths, videos_at
from kgaa.errors import DataError, VideoError
from kgaa.models.model import Model
from kgaa.models.smoothing import segmented
from kgaa.pipeline.feature_files import FOREIGN, FROM_VIDEO, finite, is_feature_file
from kgaa.pipeline.sources import Sources
from kgaa.results import Segmentation
from kgaa.storage.folders import VIDEO_SUFFIXES, videos_in
from kgaa.types import StrPath


def files_in(paths: StrPath | Iterable[StrPath], sources: Sources) -> list[Path]:
    """Folders stand for their videos, or else for their feature files."""
    named, recipes = as_paths(paths), sources.recipes
    reads_videos = FROM_VIDEO in recipes or recipes["features"].model != FOREIGN
    videos = reads_videos and any(videos_in(path) for path in named if path.is_dir())
    return videos_at(named, VIDEO_SUFFIXES if videos else {".npy"})


def segment(files: list[Path], model: Model, sources: Sources) -> Iterator[Segmentation]:
    assert model.recogniser is not None
    for done, path in enumerate(files):
        sources.settings.progress("videos", done, len(files))
        try:
            features = sources.feature_file(path) if is_feature_file(path) else sources.features(path)
            finite(features.values, path)
        except (VideoError, DataError) as error:
            yield Segmentation(path, error=error.line)
        else:
            yield Segmentation(path, *segmented(model.tracker, model.recogniser.whole(features)))
    sources.settings.progress("videos", len(files), len(files))
