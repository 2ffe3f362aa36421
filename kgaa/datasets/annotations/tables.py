"""Tables with a row for each step, as people, spreadsheets and EPIC-KITCHENS write them."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from kgaa.datasets.annotations.note import Note, checked_step, known_rate
from kgaa.datasets.annotations.sheets import Sheet, sheets_of
from kgaa.errors import DataError
from kgaa.knowledge.names import fold

Row = dict[str, str]

_NAMES = {
    "start": ("start", "starttimestamp", "begin", "from"),
    "end": ("end", "stoptimestamp", "endtimestamp", "stop", "to"),
    "action": ("action", "label", "step", "activity"),
    "video": ("video", "videoid", "videoname", "filename", "file"),
    "first": ("startframe", "start(frame", "beginframe", "firstframe"),
    "last": ("endframe", "end(frame", "stopframe", "lastframe"),
    **{name: (name,) for name in ("verb", "noun", "verbclass", "nounclass")},
}
"""What each column may be called. Where a table has several of the names, the first here counts."""
_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_ESCAPE = re.compile(r"^'(?=\s*[-=+@])")
"""The apostrophe that keeps a spreadsheet from running a cell as a formula."""
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[.,'\s])\d{3}(?!(?P=mark))[.,]\d+")
"""Thousands marked in a way that the decimals make plain, as in 1,200.5."""
_TIME = re.compile(
    rf"(?P<seconds>\+?{_NUMBER}(?:e[+-]?\d+)?)\s*(?:s|secs?|seconds?)?"
    rf"|(?:(?P<h>\d+):(?=[0-5]?\d:))?(?P<m>\d+):(?P<s>[0-5]\d(?:[.,]\d+)?)",
    re.IGNORECASE,
)


def read_table(path: Path, fps: float | None) -> list[Note]:
    """Several sheets without a video column are one video each, named by their titles."""
    sheets = sheets_of(path, _is_header)
    if not sheets:
        raise DataError(f"{path}: no line names the columns start, end and action; save it as CSV with them")
    notes = []
    for sheet in sheets:
        rows, title = _rows(sheet), sheet.name if sheets[1:] else ""
        epic = bool(rows) and "action" not in rows[0][1]
        actions = _verbs_and_nouns([row for _, row in rows]) if epic else [row["action"] for _, row in rows]
        for (where, row), action, times in zip(rows, actions, _times(rows, path, fps), strict=True):
            notes.append(Note(where, row.get("video", title), checked_step(action, *times, where), epic))
    return notes


def _column(cell: str) -> str:
    """``Start time (s)`` is ``start``. A column in minutes is not, so it is never misread."""
    name = fold(cell.lstrip("\ufeff#"))
    return name if name.endswith("class") else re.sub(r"(time)?[(\[]?(s|secs?|seconds)?[)\]]?$", "", name)


def _places(cells: list[str]) -> dict[str, int]:
    names = list(map(_column, cells))
    found = {
        role: next((name for name in options if name in names), None) for role, options in _NAMES.items()
    }
    return {role: names.index(name) for role, name in found.items() if name}


def _is_header(cells: list[str]) -> bool:
    roles = _places(cells).keys()
    return (roles >= {"start", "end"} or roles >= {"first", "last"}) and (
        "action" in roles or roles >= {"verb", "noun"}
    )


def _rows(sheet: Sheet) -> list[tuple[str, Row]]:
    where, header = sheet.header
    places, names, rows = _places(header), list(map(_column, header)), []
    if twice := next((names[at] for at in places.values() if names.count(names[at]) > 1), None):
        raise DataError(f"{where}: two columns are called {twice}; rename one")
    for where, cells in sheet.rows:
        if not sheet.name and any(cell.strip() for cell in cells[len(header) :]):
            raise DataError(f"{where}: there are more cells than columns; quote any commas")
        row = {
            role: _ESCAPE.sub("", cells[at].strip()) if at < len(cells) else "" for role, at in places.items()
        }
        if any(row.values()) and cells != header and not cells[0].startswith("#"):
            rows.append((where, row))
    return rows


def _verbs_and_nouns(rows: list[Row]) -> list[str]:
    """Words of one class are one word: the commonest of them."""
    columns = []
    for part in ("verb", "noun"):
        uses: dict[str, Counter[str]] = defaultdict(Counter)
        classes = [row.get(f"{part}class") or row[part] for row in rows]
        for number, row in zip(classes, rows, strict=True):
            uses[number][row[part]] += 1
        words = {number: max(sorted(counts), key=counts.__getitem__) for number, counts in uses.items()}
        columns.append([words[number] for number in classes])
    return [f"{verb}_{noun}".strip("_") for verb, noun in zip(*columns, strict=True)]


def _times(rows: list[tuple[str, Row]], path: Path, fps: float | None) -> list[tuple[float, float]]:
    """Time columns win over frame columns. A last frame that is one before a first belongs to its step."""
    if not rows or rows[0][1].keys() >= {"start", "end"}:
        return [(_seconds(row["start"], "start", at), _seconds(row["end"], "end", at)) for at, row in rows]
    rate = known_rate(fps, path)
    spans = [
        (fold(row.get("video", "")), _frame(row["first"], at), _frame(row["last"], at)) for at, row in rows
    ]
    firsts = {(video, first) for video, first, _ in spans}
    return [
        (
            first / rate,
            (last + (first == last or ((video, last + 1) in firsts and (video, last) not in firsts))) / rate,
        )
        for video, first, last in spans
    ]


def _frame(cell: str, where: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9})([.,]00?)?", cell)):
        raise DataError(f"{where}: {cell!r} is not a frame number; write a whole number without separators")
    return int(match[1])


def _seconds(cell: str, column: str, where: str) -> float:
    grouped = _GROUPED.fullmatch(cell)
    match = _TIME.fullmatch(cell.replace(grouped["mark"], "") if grouped else cell)
    if match is None:
        raise DataError(f"{where}: the {column} {cell!r} is not a time; write seconds (75.5) or 1:15.5")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise DataError(f"{where}: in the {column} {cell!r} the comma could mark thousands; use a point")
    value = {name: float((text or "0").replace(",", ".")) for name, text in match.groupdict().items()}
    return value["seconds"] + value["h"] * 3600 + value["m"] * 60 + value["s"]
