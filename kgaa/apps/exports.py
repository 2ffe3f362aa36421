"""Writes segmentations as annotation files. It never replaces a file, since that may hold corrections."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from kgaa.errors import OptionError, check_range
from kgaa.reports import annotations
from kgaa.reports.exports import webvtt
from kgaa.reports.files import ANNOTATIONS
from kgaa.results import Segmentation
from kgaa.storage.files import writing
from kgaa.storage.folders import export_names
from kgaa.types import MAX_FPS, StrPath

LABEL_STUDIO_FPS = 24.0

_ONE_FILE = {"csv": "annotations.csv", "label-studio": "annotations.json"}


def export_annotations(
    segmentations: Iterable[Segmentation], folder: StrPath, *, format: str = "csv", fps: float | None = None
) -> list[Path]:
    """Write ``annotations.csv``, Label Studio's ``annotations.json``, or each video's ``eaf`` or ``vtt``.

    ``fps`` is the Label Studio project's frame rate. Returns the files.
    """
    found = [each for each in segmentations if not each.error]
    videos = [each.video for each in found]
    files = annotation_files(videos, folder, format, fps)
    named = {_way(each.video, _root(videos, folder)).as_posix(): each for each in found}
    if format == "csv":
        contents = [annotations.table(named)]
    elif format == "label-studio":
        contents = [annotations.label_studio(named, fps or LABEL_STUDIO_FPS)]
    elif format == "eaf":
        contents = [
            annotations.elan(each, _way(each.video, file.parent))
            for each, file in zip(found, files, strict=True)
        ]
    else:
        contents = [webvtt(each.steps).encode() for each in found]
    for path, content in zip(files, contents, strict=True):
        with writing(path, replace=False) as file:
            file.write(content)
    return files


def annotation_files(videos: Sequence[Path], folder: StrPath, format: str, fps: float | None) -> list[Path]:
    """Where the export of these videos goes, if it may."""
    check_range("fps", fps, MAX_FPS)
    if format not in ANNOTATIONS:
        raise OptionError(f"unknown --format {format!r}; use one of {', '.join(ANNOTATIONS)}")
    if fps and format != "label-studio":
        raise OptionError("--fps is for --format label-studio, as the others count no frames; leave it out")
    if not videos:
        raise OptionError("there is no video to export; give one or more")
    if Path(folder).is_file():
        raise OptionError(f"{folder}: this is a file; give a folder to --export to")
    names = export_names(videos, [_root(videos, folder)], f".{format}").values()
    files = [Path(folder, name) for name in ([_ONE_FILE[format]] if format in _ONE_FILE else names)]
    taken = [file for file in files if os.path.lexists(file)]
    # `train` reads one kind of annotation file in a folder, so a new kind would hide the user's own.
    taken += Path(folder).glob("[aA]nnotations.*") if format != "vtt" else ()
    taken += Path(folder).rglob("[!.]*.[eE][aA][fF]") if format in _ONE_FILE else ()
    if taken:
        raise OptionError(f"{taken[0]}: it may hold your own labels, so it stays; --export to another folder")
    return files


def _root(videos: Sequence[Path], folder: StrPath) -> Path:
    """The export's folder if it holds the videos, so that their files lie beside them, or else their own."""
    own = Path(os.path.commonpath([os.path.abspath(video.parent) for video in videos]))  # noqa: PTH100
    return Path(folder) if own.is_relative_to(os.path.abspath(folder)) else own  # noqa: PTH100


def _way(video: Path, folder: Path) -> Path:
    return Path(os.path.relpath(video, folder))
