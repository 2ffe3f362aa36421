"""The original Breakfast download: ``P03/cam01/P03_cereals.avi``, and segment files of ``1-30 SIL`` lines."""

import re
from pathlib import Path

from kgaa.datasets.annotations.steps import in_order
from kgaa.datasets.dataset import Dataset, Spellings, Split, Timeline, each_checked, gapless
from kgaa.errors import DataError
from kgaa.storage.files import read_text
from kgaa.storage.folders import videos_in
from kgaa.types import Segment

FPS = 15.0

_TEST_PEOPLE = {1: range(3, 16), 2: range(16, 29), 3: range(29, 42), 4: range(42, 55)}
_NAME = re.compile(r"P\d\d_[a-z]+\d\d_P\d\d_[a-z]+")


def canonical_name(video: Path) -> str | None:
    """``P03_cam01_P03_cereals``, if this is the path of one of Breakfast's videos."""
    camera = "stereo01" if video.parent.name == "stereo" else video.parent.name
    name = f"{video.parent.parent.name}_{camera}_{re.sub(r'_ch[01]$', '', video.stem)}"
    return name if _NAME.fullmatch(name) else None


def segment_files(folder: Path) -> dict[str, Path]:
    """Those beside the videos, or those of ``segmentation_coarse``, which come first if both are there."""
    beside = {
        canonical_name(path.with_suffix("")): path for path in sorted(folder.rglob("P*.labels"), reverse=True)
    }
    apart = {
        path.stem: path
        for path in sorted(folder.rglob("P*.txt"))
        if _NAME.fullmatch(path.stem) and "segmentation_fine" not in path.parts
    }
    return {name: path for name, path in sorted((apart or beside).items(), key=str) if name}


def read_breakfast(folder: Path, files: dict[str, Path], fps: float) -> Dataset:
    videos = {canonical_name(video): video for video in reversed(videos_in(folder))}
    spellings = Spellings()

    def read(name: str) -> Timeline:
        file = files[name]
        steps = in_order(_steps(file, fps, spellings))
        if not steps:
            raise DataError(f"{file}: it lists no segments; download it again")
        beside = file.with_suffix("") if file.suffix == ".labels" and file.with_suffix("").exists() else None
        return Timeline(name, file, gapless(steps, steps[-1].end, "SIL"), beside or videos.get(name))

    timelines = each_checked(read, files)
    splits = {
        number: Split(
            *([t for t in timelines if (int(t.name[1:3]) in people) == side] for side in (False, True))
        )
        for number, people in _TEST_PEOPLE.items()
    }
    return Dataset(folder, fps, timelines, {k: split for k, split in splits.items() if split.train})


def _steps(file: Path, fps: float, spellings: Spellings) -> list[tuple[str, Segment]]:
    """Frames count from 1, and both ends are included."""
    steps = []
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if line.strip():
            match = re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s+(\S.*?)\s*", line)
            if match is None or int(match[2]) < int(match[1]) - 1:
                raise DataError(
                    f"{file}:{number}: this is not FIRST-LAST ACTION, as in `1-30 SIL`; correct it"
                )
            start, end = max(int(match[1]) - 1, 0) / fps, int(match[2]) / fps
            steps += [(f"{file}:{number}", Segment(spellings(match[3]), start, end))] * (start < end)
    return steps
