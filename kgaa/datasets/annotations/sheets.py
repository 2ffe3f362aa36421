"""A CSV file or an Excel workbook as rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from datetime import time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from kgaa.errors import DataError, cause
from kgaa.storage.files import read_text

MAX_UNPACKED_BYTES = 500_000_000

_DELIMITERS = ",;\t|"


class Sheet(NamedTuple):
    name: str
    """A worksheet's title. A CSV file has none."""
    header: tuple[str, list[str]]
    rows: Iterator[tuple[str, list[str]]]
    """Where each row under the header is, and its cells."""


def sheets_of(path: Path, is_header: Callable[[list[str]], bool]) -> list[Sheet]:
    """The sheets that have a header row. Whatever is above that is passed over."""

    def headed(name: str, rows: Iterator[tuple[str, list[str]]]) -> list[Sheet]:
        header = next((row for row in rows if is_header(row[1])), None)
        return [Sheet(name, header, rows)] if header else []

    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return [sheet for name, rows in _worksheets(path).items() for sheet in headed(name, iter(rows))]
    text = read_text(path)
    return next(filter(None, (headed("", _lines(text, each, path)) for each in _DELIMITERS)), [])


def _lines(text: str, delimiter: str, path: Path) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield f"{path}:{reader.line_num}", cells
    except csv.Error as error:
        raise DataError(f"{path}: cannot read the steps ({cause(error)}); check the file") from error


def _worksheets(path: Path) -> dict[str, list[tuple[str, list[str]]]]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that it does not keep
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
            book, found = openpyxl.load_workbook(file, read_only=True, data_only=True), {}
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs state too few rows
                rows = enumerate(sheet.iter_rows(), start=1)
                found[sheet.title] = [
                    (f"{path}:{sheet.title}:{n}", list(map(_shown, row))) for n, row in rows
                ]
            return found
    except Exception as error:  # a foreign archive can raise nearly anything
        raise DataError(
            f"{path}: cannot read the workbook ({cause(error)}); save it again as .xlsx"
        ) from error


def _shown(cell: Any) -> str:
    """A time is read as it is shown: Excel takes a typed 1:15 for an hour and a quarter, but shows 1:15."""
    value = cell.value
    if isinstance(value, time):
        value = timedelta(
            hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond
        )
    if isinstance(value, timedelta):
        shows_seconds = "s" in re.sub(r'\[\$[^]]*]|"[^"]*"', "", cell.number_format.lower())
        value = value.total_seconds() / (1 if shows_seconds else 60)
    return "" if value is None else str(value)
