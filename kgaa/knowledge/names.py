"""Matching names as people type them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

IDLE = "background"
"""The name of idle time, where a data set has none of its own."""


@lru_cache(maxsize=16384)
def fold(name: str) -> str:
    """The form in which names are compared: ``Take Cup``, ``take-cup`` and ``take_cup`` are equal."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def look_up(name: str, folded: Mapping[str, T]) -> T | None:
    """Find a typed name, or its singular, among folded ones."""
    key = fold(name)
    forms = (key, key.removesuffix("s"), key.removesuffix("es"))
    return next((folded[form] for form in forms if form in folded), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    """`` (did you mean 'x'?)`` when a known name is close, and otherwise nothing."""
    spellings = {fold(other): other for other in known}
    close = difflib.get_close_matches(fold(name), spellings, n=1, cutoff=0.7)
    return f" (did you mean {spellings[close[0]]!r}?)" if close else ""


def is_background(action: str) -> bool:
    """Whether this is one of the benchmarks' names for time in which no action happens."""
    return fold(action) in {"sil", "background", "actionstart", "actionend"}
