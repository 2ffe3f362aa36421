"""Feature files that another tool made, among them the benchmarks' public ones.

Such files say nothing of their making. They are known by their width, their rate and one sample. Two
unrelated networks give 2048 values, so they count as the public ones only if ``--backbone`` says so.
"""

from pathlib import Path

import numpy as np

from kgaa.errors import DataError, OptionError
from kgaa.pipeline.backbones import kind_of
from kgaa.pipeline.backbones.inception import Inception
from kgaa.storage.cache import Cache
from kgaa.types import Array, Features, Recipe, rows_by

FOREIGN = "feature files"
"""The ``model`` in their recipe."""
FROM_VIDEO = "features from video"
"""Where a model of the public files pins how they were made."""

_STREAM_WIDTH, _PUBLIC_WIDTH = 1024, 2048


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def identify(
    path: Path, table: Array, pinned: Recipe | None, fps: float | None, frames: int | None, cache: Cache
) -> tuple[Array, Recipe]:
    """The table as (D, T), and its recipe. It has a row for each of the labels' ``frames``."""
    known = pinned if pinned and pinned.model == FOREIGN else None
    if known:
        upright = known.width != len(table) and known.width == table.shape[1]
    else:
        upright = frames is not None and abs(len(table) - frames) < abs(table.shape[1] - frames)
    table = table.T if upright else table
    sample = path.with_name(known.sample) if known and known.sample else path
    digest = known.weights if known and not sample.is_file() else cache.digest(sample)
    rate = fps or (pinned.rate if pinned else None)
    return table, Recipe(FOREIGN, digest, rate=rate, width=len(table), sample=sample.name)


def may_be_public(files: Recipe) -> bool:
    return files.width == _PUBLIC_WIDTH


def public_width(backbone: str | None) -> int | None:
    """How many of the public files' values this backbone makes, if it makes any."""
    kind = kind_of(backbone)
    return _STREAM_WIDTH * len(kind.streams) if issubclass(kind, Inception) else None


def public_recipe(backbone: str, files: Recipe, path: Path | None = None) -> Recipe:
    """How ``backbone`` makes such rows, or their RGB half, from a video. It names no weights."""
    kind = kind_of(backbone)
    if not issubclass(kind, Inception) or files.width not in (public_width(backbone), _PUBLIC_WIDTH):
        raise DataError(f"{path}: rows of {files.width} values are not from {backbone}; drop --backbone")
    return kind.windows(None, files.rate).recipe(backbone, "")


def rows_until(features: Features, until: float, path: Path) -> Features:
    """The rows of a feature file that end by ``until``."""
    if not (count := rows_by(features.times, until)):
        raise OptionError(f"{path}: its first row ends at {features.times[0]:g} s; observe more than that")
    finite(features.values[:count], path)
    return features.part(0, count)


def finite(values: Array, path: Path) -> Array:
    if not np.isfinite(values).all():
        raise DataError(f"{path}: the features hold NaN or infinity; make them again")
    return values
