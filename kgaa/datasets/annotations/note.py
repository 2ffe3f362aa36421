"""What every kind of annotation file is read into."""

import math
import unicodedata
from pathlib import Path
from typing import NamedTuple

from kgaa.errors import DataError
from kgaa.types import Segment


class Note(NamedTuple):
    where: str
    """The file, and the line or entry in it."""
    video: str
    """The end of a video's path, as the file has it, or nothing."""
    step: Segment
    from_collection: bool = False
    """A tool's or a public data set's file: its steps may overlap, and some of its videos may be absent."""


def checked_step(action: str, start: float, end: float, where: str) -> Segment:
    action = " ".join(action.split())
    if not action:
        raise DataError(f"{where}: the action is empty; name it or remove the step")
    if not (start >= 0 and math.isfinite(end)):
        raise DataError(f"{where}: it runs from {start:g} to {end:g} s; correct its times")
    if end <= start:
        raise DataError(f"{where}: the end ({end:g} s) is not after the start ({start:g} s); correct it")
    if any(unicodedata.category(letter) == "Cc" for letter in action):
        raise DataError(f"{where}: the action {action!r} holds a control character; type it again")
    return Segment(action, start, end)


def known_rate(fps: float | None, path: Path, which: str = "the rate at which they were counted") -> float:
    if fps is None:
        raise DataError(f"{path}: its times are frame numbers; give {which} with --fps")
    return fps
