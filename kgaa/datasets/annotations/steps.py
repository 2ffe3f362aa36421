"""Any annotation file as steps by video, and the rules for overlaps and for naming a video."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from kgaa.datasets.annotations.elan import read_elan
from kgaa.datasets.annotations.exports import read_json
from kgaa.datasets.annotations.note import Note
from kgaa.datasets.annotations.tables import read_table
from kgaa.errors import DataError, cause
from kgaa.types import Segment

MAX_BYTES = 50_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json", ".eaf")

_OVERLAP_SECONDS = 0.1
"""Steps may overlap by this much, as rounded or inclusive end times do."""


def read_steps(path: Path, video: Path, fps: float | None) -> list[Note]:
    """The steps of one video."""
    by_entry = notes_by_entry([path], fps)
    ours = _entry_for(video, set(by_entry), path) if by_entry.keys() - {""} else by_entry
    return [note for entry in sorted(ours) for note in by_entry[entry]]


def notes_by_entry(paths: Iterable[Path], fps: float | None) -> dict[str, list[Note]]:
    """Each name that the files have for a video, with its steps. Without a video column, it is ``""``."""
    by_entry: dict[str, list[Note]] = {}
    spellings: dict[str, str] = {}
    for note in (note for path in paths for note in _read(path, fps)):
        by_entry.setdefault(spellings.setdefault(caseless(note.video), note.video), []).append(note)
    if "" in by_entry and len(by_entry) > 1:
        raise DataError(f"{by_entry[''][0].where}: the video is not named; fill in the column on every row")
    return {
        entry: _untangled(notes) if notes[0].from_collection else notes for entry, notes in by_entry.items()
    }


def _read(path: Path, fps: float | None) -> list[Note]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path}: a steps file may be at most {MAX_BYTES:,} bytes; check the path")
        if path.suffix.lower() == ".eaf":
            return read_elan(path)
        return read_json(path, fps) if path.suffix.lower() == ".json" else read_table(path, fps)
    except OSError as error:
        raise DataError(f"{path}: cannot read the steps ({cause(error)}); check the file") from error


def _untangled(notes: Sequence[Note]) -> list[Note]:
    """At each moment, the step that began last. One that it interrupted goes on afterwards."""
    coming = sorted(notes, key=lambda note: (note.step.start, -note.step.end, note.step.action))
    times = sorted({time for note in notes for time in (note.step.start, note.step.end)})
    running: list[int] = []
    pieces: list[tuple[int, float, float]] = []
    begun = 0
    for start, end in pairwise(times):
        while begun < len(coming) and coming[begun].step.start <= start:
            running.append(begun)
            begun += 1
        while running and coming[running[-1]].step.end <= start:
            running.pop()
        if running:
            goes_on = pieces and pieces[-1][0] == running[-1]
            pieces.append((running[-1], pieces.pop()[1] if goes_on else start, end))
    return [
        coming[at]._replace(step=Segment(coming[at].step.action, start, end)) for at, start, end in pieces
    ]


def caseless(name: str) -> str:
    """The form in which file names are compared. macOS stores accents apart, and Windows drops a last dot."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def names_of(video: Path) -> tuple[str, ...]:
    """What a file may call a video. ActivityNet's videos are saved as ``v_ID``."""
    return tuple(
        dict.fromkeys(caseless(name) for name in (video.name, video.stem, video.stem.removeprefix("v_")))
    )


def shared_parts(entry: str, video: Path) -> int:
    """How many parts at the end of the video's path an entry names."""
    parts, folders = PureWindowsPath(caseless(entry)).parts, video.absolute().parent.parts
    forms = ([*map(caseless, folders), name] for name in names_of(video))
    same = ([a == b for a, b in zip(parts[::-1], form[::-1], strict=False)] for form in forms)
    return max([*flags, False].index(False) for flags in same)


def in_order(steps: Iterable[tuple[str, Segment]]) -> list[Segment]:
    """Steps by time, each once, from steps with the places where they are written. Overlaps are refused."""
    places = {step: where for where, step in steps}
    ordered = sorted(places, key=lambda step: (step.start, step.end))
    for first, second in pairwise(ordered):
        if first.end > second.start + _OVERLAP_SECONDS + 1e-9:
            raise DataError(
                f"{places[second]}: it starts before {first.action} ends; let one step run at a time"
            )
    return ordered


def _entry_for(video: Path, entries: set[str], path: Path) -> set[str]:
    """The entries of the video column that mean this video: the end of its path, or that without a suffix."""
    shared = {entry: shared_parts(entry, video) for entry in entries}
    most = max(shared.values())
    best = {entry for entry, count in shared.items() if count == most > 0}
    if not best:
        raise DataError(f"{path}: no row is for {video.name}; correct the video column, or remove it")
    if len({PureWindowsPath(caseless(entry)).parent for entry in best}) > 1:
        raise DataError(f"{path}: {' and '.join(sorted(best)[:2])} could both be {video.name}; keep one")
    return best
