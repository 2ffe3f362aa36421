"""The feature and object stages as users call them: on one video, or on files and folders."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from kgaa.batch.job import Job, Outcome
from kgaa.batch.workers import Task, on_devices, on_own_cores, on_ray, spread
from kgaa.errors import KgaaError, OptionError, check_range
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.objects import ObjectStage
from kgaa.runtime.targets import devices
from kgaa.settings import Settings
from kgaa.storage.files import key_of
from kgaa.storage.folders import VIDEO_SUFFIXES, export_names, videos_in
from kgaa.types import Detections, Features, StrPath

log = logging.getLogger("kgaa")


def extract_features(
    path: StrPath, until: float | None, rate: float | None, fps: float | None, settings: Settings
) -> Features:
    stage, video = FeatureStage(settings, rate, fps), settings.video(Path(path))
    features = stage(video, until)
    settings.cache.mark_seen(video)
    return features


def detect_objects(
    path: StrPath, until: float | None, settings: Settings, graph: GraphSource, **how: Any
) -> Detections:
    return ObjectStage(settings, load_graph(graph), **how)(settings.video(Path(path)), until)


def extract_all(
    paths: StrPath | Iterable[StrPath],
    until: float | None,
    export: StrPath | None,
    shard: str | None,
    ray: str | None,
    settings: Settings,
    **how: Any,
) -> Iterator[Outcome[Features]]:
    named = as_paths(paths)
    videos = videos_at(named)
    names = export_names(videos, [path if path.is_dir() else path.parent for path in named]) if export else {}
    tasks = [(path, Path(export, names[path]) if export else None) for path in _shard(videos, shard)]
    return _each(
        Job(partial(FeatureStage, **how), replace(settings, must_store=not export), until), tasks, ray
    )


def detect_all(
    paths: StrPath | Iterable[StrPath] | None,
    until: float | None,
    shard: str | None,
    ray: str | None,
    settings: Settings,
    graph: GraphSource,
    **how: Any,
) -> Iterator[Outcome[Detections]]:
    job = Job(partial(ObjectStage, graph=load_graph(graph), **how), replace(settings, must_store=True), until)
    videos = _seen(settings) if paths is None else videos_at(as_paths(paths))
    return _each(job, [(path, None) for path in _shard(videos, shard)], ray)


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def videos_at(paths: list[Path], suffixes: Collection[str] = VIDEO_SUFFIXES) -> list[Path]:
    """Files as they are named, and the videos in folders, each once."""
    videos: dict[Path, Path] = {}
    for path in paths:
        found = videos_in(path, suffixes) if path.is_dir() else [path]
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


def _shard(videos: list[Path], shard: str | None) -> list[Path]:
    """A video's part follows from its name and size, so jobs agree however they list the folder."""
    if shard is None:
        return videos
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not match or not int(match[2]) >= max(int(match[1]), 1):
        raise OptionError(f"--shard is {shard!r}, but it must be I/N with I from 1 to N, or from 0 to N - 1")
    part, parts = int(match[1]), int(match[2])
    keys = (key_of(path.name, path.is_file() and path.stat().st_size) for path in videos)
    return [path for path, key in zip(videos, keys, strict=True) if (int(key, 16) - part) % parts == 0]


def _each(job: Job, tasks: list[Task], ray: str | None) -> Iterator[Outcome[Any]]:
    check_range("until", job.until)
    job.make_stage(job.settings)  # refuses bad options now, not at the first video
    progress, here = job.settings.progress, [] if ray else devices(job.settings.device)
    if len(here) == 1 or (here and len(tasks) <= 1):
        alone = replace(job, settings=replace(job.settings, device=here[0]))
        light = here[0] == "cpu" and isinstance(alone.stage, FeatureStage)  # a detector takes gigabytes
        outcomes = on_own_cores(alone, tasks) if light else (alone(*task) for task in tasks)
    else:
        outcomes = spread(tasks, on_ray(job, ray) if ray else on_devices(job, here))

    def counted() -> Iterator[Outcome[Any]]:
        progress("videos", 0, len(tasks))
        with closing(outcomes):
            for done, outcome in enumerate(outcomes, start=1):
                yield outcome
                progress("videos", done, len(tasks))

    return counted()
