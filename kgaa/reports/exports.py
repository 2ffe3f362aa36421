"""A forecast as a spreadsheet or as subtitles."""

import csv
import html
import io

from kgaa.reports.files import FORECASTS, File, save, suffix_of
from kgaa.types import Forecast


def export_forecast(forecast: Forecast, file: File) -> None:
    """Write the steps as ``.csv`` or as WebVTT, ``.vtt``."""
    save(file, _csv(forecast) if suffix_of(file, FORECASTS) == ".csv" else _webvtt(forecast))


def _csv(forecast: Forecast) -> bytes:
    text = io.StringIO()
    rows = [(step.start, step.end, _as_text(step.action), step.confidence) for step in forecast.steps]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [("start", "end", "action", "confidence"), *rows]
    )
    return text.getvalue().encode(
        "utf-8" if text.getvalue().isascii() else "utf-8-sig"
    )  # Excel needs the mark


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins as a formula does, quoted or not."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _webvtt(forecast: Forecast) -> str:
    cues = (
        f"{_stamp(step.start)} --> {_stamp(step.end)}\n"
        f"{html.escape(' '.join(step.action.split()), quote=False)} ({step.confidence:.0%})"
        for step in forecast.steps
    )
    return "\n\n".join(["WEBVTT", *cues]) + "\n"


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
