"""The files that reports go to. Their suffixes choose their formats."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

from kgaa.errors import OptionError

File = str | PathLike[str]

PICTURES = (".png", ".svg", ".pdf")
PAGES = (".html", ".htm")
FORECASTS = (".csv", ".vtt")
ANNOTATIONS = ("csv", "eaf", "label-studio", "vtt")
TIMELINES = (".otio", ".edl", ".xml")


def suffix_of(file: File, known: Collection[str]) -> str:
    if (suffix := Path(file).suffix.lower()) not in known:
        raise OptionError(f"{file}: its suffix names no format for this; use one of {', '.join(known)}")
    return suffix


def save(file: File, content: bytes | str) -> None:
    """The content is whole before the file is touched, so a failure leaves an earlier one as it was."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
