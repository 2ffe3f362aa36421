"""The options that the stages share, from arguments or else from ``KGAA_*`` variables."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from platformdirs import user_cache_path

from kgaa.errors import OptionError
from kgaa.storage.cache import Cache
from kgaa.types import Progress, StrPath, Video, no_progress
from kgaa.video.identity import identify

CHOICES = {
    "precision": ("auto", "fp32", "bf16", "fp16"),
    "runtime": ("auto", "openvino", "torch"),
    "decoder": ("pyav", "decord"),
}


class Options(TypedDict, total=False):
    """The keyword arguments that every function of the API takes. None means the default."""

    cache: StrPath | None
    device: str | None
    precision: str | None
    runtime: str | None
    backbone: StrPath | None
    weights: StrPath | None
    detector: StrPath | None
    decoder: str | None
    progress: Progress | None


@dataclass(frozen=True)
class Settings:
    cache: Cache
    device: str
    precision: str
    runtime: str
    backbone: str | None
    """None, here and for ``detector``, leaves kgaa free to take the stand-in."""
    weights: Path | None
    detector: str | None
    decoder: str
    progress: Progress
    must_store: bool = False
    """Whether the work is for the cache's sake, so that a read-only cache is an error."""

    def video(self, path: Path) -> Video:
        return identify(path, self.cache)


def settings_from(**options: Unpack[Options]) -> Settings:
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
        runtime=value("runtime") or "auto",
        backbone=value("backbone"),
        weights=value("weights") and Path(value("weights")).expanduser(),
        detector=value("detector"),
        decoder=value("decoder") or "pyav",
        progress=options.get("progress") or no_progress,
    )


def split_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments, with ``settings`` in place of the shared options."""
    shared: Any = {name: value for name, value in arguments.items() if name in Options.__annotations__}
    return {name: value for name, value in arguments.items() if name not in shared} | {
        "settings": settings_from(**shared)
    }
