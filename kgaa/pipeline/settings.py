"""The options that the stages share, from arguments or else from ``KGAA_*`` variables."""

import math
import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from platformdirs import user_cache_path

from kgaa.errors import OptionError
from kgaa.storage.cache import Cache
from kgaa.types import Progress, no_progress

StrPath = str | PathLike[str]

MAX_FPS = 1000
CHOICES = {
    "precision": ("auto", "fp32", "bf16", "fp16"),
    "backbone": ("i3d-r50", "i3d-r50-imagenet", "i3d-inception", "i3d-inception-two-stream"),
    "decoder": ("pyav", "decord"),
}


class Options(TypedDict, total=False):
    """The keyword arguments that every function of the API takes. None means the default."""

    cache: StrPath | None
    device: str | None
    precision: str | None
    backbone: str | None
    weights: StrPath | None
    detector: StrPath | None
    decoder: str | None
    progress: Progress | None


@dataclass(frozen=True)
class Settings:
    cache: Cache
    device: str
    precision: str
    backbone: str | None
    """None, here and for ``detector``, leaves kgaa free to take the stand-in."""
    weights: Path | None
    detector: str | None
    decoder: str
    progress: Progress
    must_store: bool = False
    """Whether the work is for the cache's sake, so that a read-only cache is an error."""


def settings_from(**options: Unpack[Options]) -> Settings:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

    def value(name: str) -> Any:
        given = options.get(name) or os.environ.get(f"KGAA_{name.upper()}")
        if not given:
            return None
        if name in CHOICES and str(given).lower() not in CHOICES[name]:
            raise OptionError(f"unknown {name} {given!r}; use one of {', '.join(CHOICES[name])}")
        return str(given).lower() if name in (*CHOICES, "device") else str(given)

    if (root := Path(value("cache") or user_cache_path("kgaa")).expanduser()).is_file():
        raise OptionError(f"{root}: this is a file; give --cache a folder")
    return Settings(
        cache=Cache(root),
        device=value("device") or "auto",
        precision=value("precision") or "auto",
        backbone=value("backbone"),
        weights=value("weights") and Path(value("weights")).expanduser(),
        detector=value("detector"),
        decoder=value("decoder") or "pyav",
        progress=options.get("progress") or no_progress,
    )


def check_range(name: str, value: float | None, most: float = math.inf, least: float = 0.001) -> None:
    """Refuse an option that is outside ``[least, most]``, or is not a number at all."""
    if value is not None and not (least <= value <= most and math.isfinite(value)):
        span = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise OptionError(f"--{name} is {value:g}, but it must be {span}")
