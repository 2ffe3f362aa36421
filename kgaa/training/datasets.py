"""Timelines in the MS-TCN layout: ``groundTruth/VIDEO.txt`` with one label a frame, and ``splits/``."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from kgaa.errors import DataError, OptionError, cause
from kgaa.knowledge.names import fold, suggestion
from kgaa.storage.files import read_text
from kgaa.types import Segment

_VALIDATION_SHARE = 0.1
_FEWEST_GROUPS = 5


@dataclass(frozen=True)
class Timeline:
    """A video's actions, without gaps, from 0 s."""

    file: Path
    segments: tuple[Segment, ...]

    @property
    def duration(self) -> float:
        return self.segments[-1].end


def read_timelines(
    folder: Path, fps: float | None, split: int | None = None, part: str = "train"
) -> list[Timeline]:
    """The timelines of one part of a split, or all of them. Each label has one spelling throughout."""
    files = {path.stem: path for path in sorted((folder / "groundTruth").glob("[!.]*.[tT][xX][tT]"))}
    if not files:
        raise DataError(
            f"{folder}: there is no groundTruth/VIDEO.txt here; give a data set in the MS-TCN layout"
        )
    if fps is None:
        raise OptionError(f"{folder}: its labels count frames, at a rate that it does not state; give --fps")
    names = (
        list(files) if split is None else _listed(folder / "splits" / f"{part}.split{split}.bundle", files)
    )
    mapping = folder / "mapping.txt"
    known = [line.split(maxsplit=1)[-1] for line in _lines(mapping) if line] if mapping.exists() else []
    spellings = {fold(label): label for label in known}
    return [_timeline(files[name], fps, spellings, closed=bool(known)) for name in names]


def hold_out(timelines: list[Timeline], rng: np.random.Generator) -> tuple[list[Timeline], list[Timeline]]:
    """Training and validation videos.

    Breakfast films one performance with up to five cameras, so videos whose names begin alike (``P03_``)
    stay together, provided that this leaves enough groups.
    """
    groups = defaultdict(list)
    for timeline in timelines:
        groups[timeline.file.stem.partition("_")[0]].append(timeline)
    units = list(groups.values()) if len(groups) >= _FEWEST_GROUPS else [[timeline] for timeline in timelines]
    if len(units) < 2:
        raise DataError(f"{timelines[0].file.parent}: training needs two videos or more, one to validate on")
    shuffled = [units[i] for i in rng.permutation(len(units))]
    held = max(1, round(_VALIDATION_SHARE * len(units)))
    return [t for unit in shuffled[held:] for t in unit], [t for unit in shuffled[:held] for t in unit]


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in read_text(path).rstrip().splitlines()]
    except OSError as error:
        raise DataError(f"{path}: cannot read it ({cause(error)}); check the data set and --split") from error


def _listed(bundle: Path, files: dict[str, Path]) -> list[str]:
    names = []
    for number, line in enumerate(_lines(bundle), start=1):
        if line and not line.startswith("#"):
            name = Path(line).name if Path(line).name in files else Path(line).stem
            if name not in files:
                raise DataError(
                    f"{bundle}:{number}: there is no groundTruth/{name}.txt; add it or remove the line"
                )
            names.append(name)
    if not names:
        raise DataError(f"{bundle}: it lists no videos; check --split")
    return list(dict.fromkeys(names))


def _timeline(path: Path, fps: float, spellings: dict[str, str], closed: bool) -> Timeline:
    lines, segments, frame = _lines(path), [], 0
    if not lines:
        raise DataError(f"{path}: it is empty; write one label for each frame")
    for key, run in groupby(lines, key=fold):
        label = lines[frame]
        if not key:
            raise DataError(f"{path}:{frame + 1}: this frame has no label; fill it in or remove the line")
        if closed and key not in spellings:
            hint = suggestion(label, spellings.values())
            raise DataError(f"{path}:{frame + 1}: {label!r} is not in mapping.txt{hint}; correct one of them")
        start, frame = frame, frame + len(list(run))
        segments.append(Segment(spellings.setdefault(key, label), start / fps, frame / fps))
    return Timeline(path, tuple(segments))
