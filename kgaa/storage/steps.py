"""Steps files: tables with the columns start, end and action, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from kgaa.errors import DataError, cause
from kgaa.knowledge.names import fold
from kgaa.storage.files import read_text
from kgaa.types import Segment

MAX_BYTES = 50_000_000

_OVERLAP_SECONDS = 0.1
"""Steps may overlap by this much, as rounded or inclusive end times do."""
_REQUIRED = ("start", "end", "action")
_COLUMNS = (*_REQUIRED, "video")
_DELIMITERS = ",;\t|"
_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_TIME = re.compile(
    rf"(?P<seconds>\+?{_NUMBER}(?:e[+-]?\d+)?)\s*(?:s|secs?|seconds?)?"
    rf"|(?:(?P<h>\d+):(?=[0-5]?\d:))?(?P<m>\d+):(?P<s>[0-5]\d(?:[.,]\d+)?)",
    re.IGNORECASE,
)


def read_steps(path: Path, video: Path) -> list[tuple[int, Segment]]:
    """The steps of one video with their line numbers, in the file's order."""
    by_entry = steps_by_entry(path)
    ours = _entry_for(video, set(by_entry), path) if by_entry.keys() - {""} else by_entry
    return sorted((step for entry in ours for step in by_entry[entry]), key=lambda step: step[0])


def steps_by_entry(path: Path) -> dict[str, list[tuple[int, Segment]]]:
    """Each entry of the video column with its steps and their lines. Without that column, it is ``""``."""
    by_entry: dict[str, list[tuple[int, Segment]]] = {}
    for line, row in _rows(path):
        by_entry.setdefault(row.get("video", ""), []).append((line, _segment(row, f"{path}:{line}")))
    if "" in by_entry and len(by_entry) > 1:
        line = by_entry[""][0][0]
        raise DataError(f"{path}:{line}: the video is not named; fill in the column on every row")
    return by_entry


def shared_parts(entry: str, video: Path) -> int:
    """How many parts at the end of the video's path, with or without its suffix, an entry names."""
    parts, whole = PureWindowsPath(entry.casefold()).parts, video.absolute()
    forms = ([part.casefold() for part in form.parts] for form in (whole, whole.with_suffix("")))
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


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path}: a steps file may be at most {MAX_BYTES:,} bytes; check the path")
        text = read_text(path)
        for delimiter in _DELIMITERS:
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            header = next((row for row in reader if set(_REQUIRED) <= set(map(_column, row))), None)
            if header is not None:
                break
        else:
            raise DataError(
                f"{path}: no line names the columns start, end and action; save it as CSV with them"
            )
        names = [_column(cell) for cell in header]
        if twice := next((name for name in _COLUMNS if names.count(name) > 1), None):
            raise DataError(f"{path}:{reader.line_num}: two columns are called {twice}; rename one")
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise DataError(
                    f"{path}:{reader.line_num}: there are more cells than columns; quote any commas"
                )
            if any(map(str.strip, cells)) and cells != header and not cells[0].startswith("#"):
                padded = [*map(str.strip, cells), *[""] * len(names)]
                yield reader.line_num, {name: padded[i] for i, name in enumerate(names) if name in _COLUMNS}
    except (OSError, csv.Error) as error:
        raise DataError(f"{path}: cannot read the steps ({cause(error)}); check the file") from error


def _column(cell: str) -> str:
    """``Start time (s)`` is ``start``. A column in frames or minutes is not, so it is never misread."""
    return re.sub(r"(time)?[(\[]?(s|secs?|seconds)?[)\]]?$", "", fold(cell.lstrip("\ufeff#")))


def _entry_for(video: Path, entries: set[str], path: Path) -> set[str]:
    """The entries of the video column that mean this video: the end of its path, or that without a suffix."""
    shared = {entry: shared_parts(entry, video) for entry in entries}
    most = max(shared.values())
    best = {entry for entry, count in shared.items() if count == most > 0}
    if not best:
        raise DataError(f"{path}: no row is for {video.name}; correct the video column, or remove it")
    if len({PureWindowsPath(entry.casefold()).parent for entry in best}) > 1:
        raise DataError(f"{path}: {' and '.join(sorted(best)[:2])} could both be {video.name}; keep one")
    return best


def _segment(row: dict[str, str], where: str) -> Segment:
    start, end = (_seconds(row[column], column, where) for column in ("start", "end"))
    if not row["action"]:
        raise DataError(f"{where}: the action is empty; name it or remove the row")
    if end <= start:
        raise DataError(
            f"{where}: the end ({row['end']}) is not after the start ({row['start']}); correct it"
        )
    action = " ".join(row["action"].split())
    if any(unicodedata.category(letter) == "Cc" for letter in action):
        raise DataError(f"{where}: the action {action!r} holds a control character; type it again")
    return Segment(action, start, end)


def _seconds(cell: str, column: str, where: str) -> float:
    match = _TIME.fullmatch(cell)
    if match is None:
        raise DataError(f"{where}: the {column} {cell!r} is not a time; write seconds (75.5) or 1:15.5")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise DataError(f"{where}: in the {column} {cell!r} the comma could mark thousands; use a point")
    value = {name: float((text or "0").replace(",", ".")) for name, text in match.groupdict().items()}
    return value["seconds"] + value["h"] * 3600 + value["m"] * 60 + value["s"]
