"""What the feature and object stages share: the observed span, and computing only the missing rows."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from kgaa.errors import ModelError, OptionError, VideoError
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Blocks, Row
from kgaa.storage.files import signature
from kgaa.types import Array, Video

Compute = Callable[[Array], Generator[tuple[Row, list[str]], None, None]]
"""Given rising times in microseconds, yields a row for each, with the names of its class numbers."""

SECOND = 1_000_000
_ROUNDING_SECONDS = 0.05


def microseconds(seconds: Any) -> Array:
    return np.round(np.multiply(seconds, SECOND)).astype(np.int64)


def observed_until(video: Video, until: float | None) -> float:
    """Where the observation ends. A damaged video can be read up to the damage, but never whole."""
    check_range("until", until)
    if video.damage and (until is None or until >= video.duration):
        raise VideoError(
            f"{video.path}: {video.damage} at {video.duration:.1f} s; export it again, or use --until"
        )
    if until is not None and until > video.duration + _ROUNDING_SECONDS:
        raise OptionError(
            f"{video.path}: --until {until:g} is past its end at {video.duration:g} s; lower it"
        )
    return video.duration if until is None else min(round(until, 6), video.duration)


def cached_rows(
    stage: str,
    about: Mapping[str, Any],
    video: Video,
    schedule: Array,
    wanted: Array,
    compute: Compute,
    settings: Settings,
) -> tuple[Row, list[str], int]:
    """The ``wanted`` rows as columns, their class names, and how many had to be computed.

    ``about`` is all that the rows depend on besides the video; ``schedule`` is the whole video's times.
    """
    blocks = Blocks(settings.cache.blocks_folder(stage, about, video), schedule, about)
    missing = [
        (number, gaps) for number, times in blocks.by_block(wanted) if (gaps := blocks.load(number, times))
    ]
    todo = np.array([time for _, gaps in missing for time in gaps], np.int64)
    task, done = f"{video.path.name}: {stage}", 0
    with closing(compute(todo)) as results:
        for number, gaps in missing:
            rows = {}
            for time, (row, labels) in zip(gaps, islice(results, len(gaps)), strict=True):
                if not all(np.isfinite(values).all() for values in row.values()):
                    raise ModelError(
                        f"{video.path}: the {stage} network gave NaN; check its weights or use fp32"
                    )
                rows[time], blocks.labels, done = row, labels, done + 1
                settings.progress(task, done, len(todo))
            if not video.path.exists() or signature(video.path) != video.signature:
                raise VideoError(f"{video.path}: the file changed while it was being read; run again")
            blocks.save(number, rows)
    return blocks.columns(wanted.tolist()), blocks.labels, len(todo)
