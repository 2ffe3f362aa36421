"""What the feature and object stages share: the observed span, the precision, and the missing rows."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.errors import ModelError, OptionError, VideoError
from kgaa.models.runtime import Target
from kgaa.pipeline.networks import Pretrained
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Blocks, Row
from kgaa.storage.files import signature
from kgaa.types import Array, Recipe, Video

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


def about_rows(recipe: Recipe, target: Target, settings: Settings) -> dict[str, Any]:
    """All that a stage's rows depend on besides the video."""
    return {"recipe": asdict(recipe), "precision": target.precision, "decoder": settings.decoder}


def known_target(model: Pretrained, targets: list[Target], folder: Callable[[Target], Path]) -> Target | None:
    """How to run ``model`` on a video whose rows lie in ``folder``, or None if that needs a trial first.

    A video that was begun in fp32 and in nothing faster stays in fp32, so that its rows are not lost.
    """
    verdict = model.verdict(targets)
    if verdict and folder(verdict).is_dir():
        return verdict
    exact = (target for target in targets if target.precision == "fp32" and folder(target).is_dir())
    return next(exact, verdict)


def trial_times(times: Array) -> Array:
    """A few of the times, of which the trial takes the most varied picture: a video may begin in black."""
    return np.unique(times[np.linspace(0, min(len(times), 16) - 1, 3).astype(int)])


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

    ``schedule`` is the whole video's times.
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
