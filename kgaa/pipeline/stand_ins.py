"""Which pretrained model is used: the one that was chosen, the default, or the default's stand-in."""

import logging
import os
from collections.abc import Callable
from typing import TypeVar

from kgaa.errors import DownloadError
from kgaa.storage.downloads import pretrained

log = logging.getLogger("kgaa")

T = TypeVar("T")

_unreachable: set[tuple[str | None, ...]] = set()


def default_or_stand_in(
    option: str, chosen: str | None, default: str, fetch: Callable[[str], T]
) -> tuple[str, T]:
    """Fetch the model that was chosen. With no choice made, fetch the default or else its stand-in.

    A process that has fallen back stays with the stand-in, so that its results share one recipe.
    """
    entry = pretrained()[default]
    source = (default, os.environ.get("KGAA_WEIGHTS_URL"))
    try:
        if chosen is None and source not in _unreachable:
            try:
                return default, fetch(default)
            except DownloadError as error:
                log.warning(
                    "%s, so %s stands in: %s. To get the default, %s.",
                    *(error.line, entry["stand_in"], entry["lost"], _REMEDIES[option]),
                )
                _unreachable.add(source)
        name = chosen or entry["stand_in"]
        return name, fetch(name)
    except DownloadError as error:
        raise DownloadError(f"{error.line}; check the name, {_REMEDIES[option]}") from error


_REMEDIES = {
    "backbone": "go online, set KGAA_WEIGHTS_URL or HF_ENDPOINT to a mirror, or pass --weights",
    "detector": "go online, set HF_ENDPOINT to a mirror or pass --detector FOLDER",
}
