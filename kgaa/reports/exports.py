"""A forecast as a spreadsheet or as subtitles."""

import csv
import html
import io
from collections.abc import Iterable

from kgaa.reports.files import FORECASTS, File, save, suffix_of
from kgaa.types import Forecast, Step

STEP_COLUMNS = "start", "end", "action", "confidence"


def export_forecast(forecast: Forecast, file: File) -> None:
    """Write the steps as ``.csv`` or as WebVTT, ``.vtt``."""
    table = [STEP_COLUMNS, *map(step_row, forecast.steps)]
    save(file, spreadsheet(table) if suffix_of(file, FORECASTS) == ".csv" else webvtt(forecast.steps))


def step_row(step: Step) -> tuple[float | str, ...]:
    return step.start, step.end, step.action, step.confidence


def spreadsheet(rows: Iterable[Iterable[float | str]]) -> bytes:
    text = io.StringIO()
    cells = ([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
    return text.getvalue().encode(
        "utf-8" if text.getvalue().isascii() else "utf-8-sig"
    )  # Excel needs the mark


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins as a formula does, quoted or not."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def webvtt(steps: Iterable[Step]) -> str:
    cues = (
        f"{_stamp(step.start)} --> {_stamp(step.end)}\n"
        f"{html.escape(' '.join(step.action.split()), quote=False)} ({step.confidence:.0%})"
        for step in steps
    )
    return "\n\n".join(["WEBVTT", *cues]) + "\n"


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
