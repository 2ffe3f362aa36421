"""The MS-TCN layout: ``groundTruth/VIDEO.txt`` with one label a frame, ``splits/`` and ``features/``."""

import re
from itertools import groupby
from pathlib import Path, PureWindowsPath

from kgaa.datasets.breakfast import canonical_name
from kgaa.datasets.dataset import Dataset, Spellings, Split, Timeline, each_checked
from kgaa.errors import DataError, cause
from kgaa.knowledge.names import fold, suggestion
from kgaa.storage.files import read_text
from kgaa.storage.folders import videos_in
from kgaa.types import Segment


def label_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((folder / "groundTruth").glob("[!.]*.[tT][xX][tT]"))}


def read_mstcn(folder: Path, fps: float) -> Dataset:
    mapping = folder / "mapping.txt"
    known = [line.split(maxsplit=1)[-1] for line in lines_of(mapping) if line] if mapping.exists() else []
    spellings = Spellings(known)
    features = {path.stem: path for path in (folder / "features").glob("[!.]*.[nN][pP][yY]")}
    videos: dict[str, list[Path]] = {}
    for video in videos_in(folder):
        videos.setdefault(canonical_name(video) or video.stem, []).append(video)

    def read(file: Path) -> Timeline:
        name = file.stem
        video, *others = videos.get(name) or [None]  # type: ignore[list-item]
        if others and not canonical_name(others[0]):  # Breakfast's stereo camera has two pictures
            raise DataError(f"{file}: both {video} and {others[0]} have its name; keep one")
        segments = read_frame_labels(file, fps, spellings, "mapping.txt" if known else None)
        return Timeline(name, file, segments, video, features.get(name))

    timelines = {timeline.name: timeline for timeline in each_checked(read, label_files(folder).values())}
    splits = {}
    for bundle in sorted((folder / "splits").glob("train.split*.bundle")):
        if match := re.fullmatch(r"train\.split(\d+)\.bundle", bundle.name):
            other = bundle.with_name(f"test.split{match[1]}.bundle")
            train, test = _listed(bundle, timelines), _listed(other, timelines) if other.exists() else {}
            if both := train.keys() & test.keys():
                raise DataError(f"{other}: {min(both)} is in {bundle.name} too; remove it from one")
            splits[int(match[1])] = Split(list(train.values()), list(test.values()))
    return Dataset(folder, fps, list(timelines.values()), splits)


def read_frame_labels(
    path: Path, fps: float, spellings: Spellings, closed: str | None
) -> tuple[Segment, ...]:
    """A file with one label a line. If ``closed`` names where the labels are listed, others are refused."""
    lines, frame = lines_of(path), 0
    segments: list[Segment] = []
    if not lines:
        raise DataError(f"{path}: it is empty; write one label for each frame")
    for label, run in groupby(lines):
        if not fold(label):
            raise DataError(f"{path}:{frame + 1}: this frame has no label; fill it in or remove the line")
        if closed and fold(label) not in spellings.known:
            hint = suggestion(label, spellings.known.values())
            raise DataError(f"{path}:{frame + 1}: {label!r} is not in {closed}{hint}; correct one of them")
        start, frame = frame / fps, frame + len(list(run))
        if segments and segments[-1].action == spellings(label):
            start = segments.pop().start
        segments.append(Segment(spellings(label), start, frame / fps))
    return tuple(segments)


def lines_of(path: Path) -> list[str]:
    try:
        return list(map(str.strip, read_text(path).rstrip().splitlines()))
    except OSError as error:
        raise DataError(f"{path}: cannot read it ({cause(error)}); check the path") from error


def _listed(bundle: Path, timelines: dict[str, Timeline]) -> dict[str, Timeline]:
    listed = {}
    for number, line in enumerate(lines_of(bundle), start=1):
        if line and not line.startswith("#"):
            entry = PureWindowsPath(line)
            name = entry.name if entry.name in timelines else entry.stem
            if name not in timelines:
                raise DataError(
                    f"{bundle}:{number}: there is no groundTruth/{name}.txt; add it or remove the line"
                )
            listed[name] = timelines[name]
    if not listed:
        raise DataError(f"{bundle}: it lists no videos; add some or remove it")
    return listed
