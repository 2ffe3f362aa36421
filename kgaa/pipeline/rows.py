"""What the feature and object stages share: the observed span, the precision, and the missing rows."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.errors import ModelError, OptionError, VideoError
from kgaa.models.runtime import Target, targets
from kgaa.pipeline.networks import Pretrained
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Blocks, Row
from kgaa.storage.files import signature, unless_read_only
from kgaa.types import Array, Recipe, Video

Compute = Callable[[Path, Array, Target], Generator[tuple[Row, list[str]], None, None]]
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


def trial_times(times: Array) -> Array:
    """A few of the times, of which the trial takes the most varied picture: a video may begin in black."""
    return np.unique(times[np.linspace(0, min(len(times), 16) - 1, 3).astype(int)])


@dataclass(frozen=True)
class Rows:
    """One video's rows in one stage. ``target`` makes those that are missing."""

    stage: str
    video: Video
    about: Mapping[str, Any]
    """All that the rows depend on besides the video."""
    settings: Settings
    target: Target

    @property
    def folder(self) -> Path:
        return self.settings.cache.blocks_folder(self.stage, self.about, self.video)

    def get(self, schedule: Array, wanted: Array, compute: Compute) -> tuple[Row, list[str], int]:
        """The ``wanted`` rows as columns, their class names, and how many had to be computed.

        ``schedule`` is the whole video's times.
        """
        blocks, path = Blocks(self.folder, schedule, self.about), self.video.path
        missing = [
            (number, gaps)
            for number, times in blocks.by_block(wanted)
            if (gaps := blocks.load(number, times))
        ]
        todo, done = np.array([time for _, gaps in missing for time in gaps], np.int64), 0
        with closing(compute(path, todo, self.target)) as results:
            for number, gaps in missing:
                rows = {}
                for time, (row, labels) in zip(gaps, islice(results, len(gaps)), strict=True):
                    if not all(np.isfinite(values).all() for values in row.values()):
                        raise ModelError(
                            f"{path}: the {self.stage} network gave NaN; check its weights or use fp32"
                        )
                    rows[time], blocks.labels, done = row, labels, done + 1
                    self.settings.progress(f"{path.name}: {self.stage}", done, len(todo))
                if not path.exists() or signature(path) != self.video.signature:
                    raise VideoError(f"{path}: the file changed while it was being read; run again")
                with nullcontext() if self.settings.must_store else unless_read_only():
                    blocks.save(number, rows)
        return blocks.columns(wanted.tolist()), blocks.labels, len(todo)


def rows_of(
    stage: str,
    video: Video,
    recipe: Recipe,
    settings: Settings,
    model: Pretrained,
    trial: Callable[[list[Target]], Target],
    **options: str,
) -> Rows:
    """The rows to use: those of this machine's fastest target, unless the video was begun in another.

    Rows in fp32, or in a half precision that only another machine runs, are kept and completed in fp32.
    """
    about = {"recipe": asdict(recipe), "decoder": settings.decoder, **options}
    about |= {"treatment": video.treatment} if video.treatment else {}

    def rows(target: Target, precision: str | None = None) -> Rows:
        return Rows(stage, video, about | {"precision": precision or target.precision}, settings, target)

    choices = targets(settings.device, settings.precision)
    verdict = model.verdict(choices)
    begun = [rows(verdict)] if verdict else []
    if settings.precision == "auto":
        exact = next(target for target in [verdict, *choices] if target and target.precision == "fp32")
        begun += [
            rows(exact, each)
            for each in ("fp32", "fp16", "bf16")
            if each == "fp32" or each != choices[0].precision
        ]
    return next((each for each in begun if each.folder.is_dir()), None) or rows(verdict or trial(choices))
