"""The feature and object stages as users call them: on one video, or on files and folders."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Generic, TypeVar, Unpack

from kgaa.errors import KgaaError, OptionError, VideoError
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.objects import ObjectStage
from kgaa.pipeline.settings import Options, Settings, StrPath, settings_from
from kgaa.storage.feature_files import export_features
from kgaa.storage.folders import export_names, videos_in
from kgaa.types import Detections, Features

log = logging.getLogger("kgaa")

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """What became of one video in a batch: a value, or the error that stopped it."""

    path: Path
    value: T | None = None
    error: VideoError | None = None
    computed: int = 0
    """How many rows or frames were not in the cache."""


def extract_features(
    path: StrPath, *, until: float | None = None, rate: float | None = None, **options: Unpack[Options]
) -> Features:
    """I3D features of a video's first ``until`` seconds, ``rate`` rows a second (default: 0.47)."""
    settings = settings_from(**options)
    return _extract(FeatureStage(settings, rate), Path(path), until, settings)


def detect_objects(
    path: StrPath,
    *,
    until: float | None = None,
    graph: GraphSource = None,
    every_frame: bool = False,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> Detections:
    """The graph's objects in a video's first ``until`` seconds. ``.confirmed`` has those that count."""
    settings = settings_from(**options)
    stage = ObjectStage(settings, load_graph(graph), every_frame, threshold)
    return stage(settings.cache.video(Path(path)), until)


def extract_all(
    paths: StrPath | Iterable[StrPath],
    *,
    until: float | None = None,
    rate: float | None = None,
    export: StrPath | None = None,
    **options: Unpack[Options],
) -> Iterator[Outcome[Features]]:
    """``extract_features`` for files and folders. Each video is done as the iterator reaches it."""
    settings = settings_from(**options)
    stage = FeatureStage(settings, rate)
    named = _as_paths(paths)
    videos = _videos(named)
    names = export_names(videos, [path if path.is_dir() else path.parent for path in named]) if export else {}

    def work(path: Path) -> Features:
        features = _extract(stage, path, _at_most(until, path, settings), settings)
        if export:
            export_features(features, Path(export, names[path]))
        return features

    return _each(videos, work, stage, settings)


def detect_all(
    paths: StrPath | Iterable[StrPath] | None = None,
    *,
    until: float | None = None,
    graph: GraphSource = None,
    every_frame: bool = False,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> Iterator[Outcome[Detections]]:
    """``detect_objects`` for files and folders; by default, for the videos whose features were extracted."""
    settings = settings_from(**options)
    stage = ObjectStage(settings, load_graph(graph), every_frame, threshold)
    videos = _seen(settings) if paths is None else _videos(_as_paths(paths))
    return _each(
        videos,
        lambda path: stage(settings.cache.video(path), _at_most(until, path, settings)),
        stage,
        settings,
    )


def _extract(stage: FeatureStage, path: Path, until: float | None, settings: Settings) -> Features:
    video = settings.cache.video(path)
    features = stage(video, until)
    settings.cache.mark_seen(video)
    return features


def _at_most(until: float | None, path: Path, settings: Settings) -> float | None:
    """In a batch, a video that is shorter than ``until`` is taken whole."""
    return until if until is None else min(until, settings.cache.video(path).duration)


def _as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def _videos(paths: list[Path]) -> list[Path]:
    """Files as they are named, and the videos in folders, each once."""
    videos: dict[Path, Path] = {}
    for path in paths:
        found = videos_in(path) if path.is_dir() else [path]
        if not found:
            raise OptionError(f"{path}: there is no video in this folder; check the path, or name the files")
        for video in found:
            videos.setdefault(video.absolute(), video)
    return list(videos.values())


def _seen(settings: Settings) -> list[Path]:
    seen = settings.cache.seen()
    present = [path for path in seen if path.exists()]
    if not present:
        raise KgaaError(
            f"{settings.cache.root}: this cache knows no video; run extract-features or name a path"
        )
    if len(present) < len(seen):
        log.warning("Passing over %d videos that have been moved or deleted.", len(seen) - len(present))
    return present


def _each(
    videos: list[Path], work: Callable[[Path], T], stage: FeatureStage | ObjectStage, settings: Settings
) -> Iterator[Outcome[T]]:
    for done, path in enumerate(videos):
        settings.progress("videos", done, len(videos))
        before = stage.computed
        try:
            outcome = Outcome(path, work(path), computed=stage.computed - before)
        except VideoError as error:
            outcome = Outcome(path, error=error)
        yield outcome
    settings.progress("videos", len(videos), len(videos))
