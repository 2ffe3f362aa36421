"""Feature files that another tool made, among them the benchmarks' public ones.

Such files say nothing of their making. They are known by their width, their rate and one sample. Two
unrelated networks give 2048 values, so they count as the public ones only if ``--backbone`` says so.
"""

from pathlib import Path

from kgaa.errors import DataError
from kgaa.pipeline.backbones import RGB, TWO_STREAM, recipe_of, windows_of
from kgaa.storage.cache import Cache
from kgaa.types import Array, Recipe

FOREIGN = "feature files"
"""The ``model`` in their recipe."""
FROM_VIDEO = "features from video"
"""Where a model of the public files pins how they were made."""
WIDTHS = {RGB: 1024, TWO_STREAM: 2048}


def identify(
    path: Path, table: Array, pinned: Recipe | None, fps: float | None, frames: int | None, cache: Cache
) -> tuple[Array, Recipe]:
    """The table as (D, T), and its recipe. It has a row for each of the labels' ``frames``."""
    known = pinned if pinned and pinned.model == FOREIGN else None
    if known:
        upright = _width_of(known) != len(table) and _width_of(known) == table.shape[1]
    else:
        upright = frames is not None and abs(len(table) - frames) < abs(table.shape[1] - frames)
    table = table.T if upright else table
    sample = known.preprocessing.partition(", as in ")[2] if known else path.name
    there = path.with_name(sample)
    digest = known.weights if known and not there.is_file() else cache.digest(there)
    about = f"{len(table)} values a row, as in {sample}"
    return table, Recipe(FOREIGN, digest, about, fps or (pinned.rate if pinned else None))


def may_be_public(files: Recipe) -> bool:
    return files.model == FOREIGN and _width_of(files) == WIDTHS[TWO_STREAM]


def public_recipe(backbone: str, files: Recipe, path: Path | None = None) -> Recipe:
    """How ``backbone`` makes such rows, or their RGB half, from a video. It names no weights."""
    if _width_of(files) not in (WIDTHS[backbone], WIDTHS[TWO_STREAM]):
        raise DataError(f"{path}: rows of {_width_of(files)} values are not from {backbone}; drop --backbone")
    return recipe_of(backbone, "", windows_of(backbone, None, files.rate))


def _width_of(foreign: Recipe) -> int:
    return int(foreign.preprocessing.split()[0])
