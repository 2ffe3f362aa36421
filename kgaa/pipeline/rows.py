"""What the feature and object stages share: the observed span, the precision, and the missing rows."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.errors import ModelError, OptionError, VideoError
from kgaa.models.runtime import Target
from kgaa.pipeline.networks import Pretrained
from kgaa.pipeline.settings import Settings, check_range
from kgaa.storage.blocks import Blocks, Row
from kgaa.storage.files import signature, unless_read_only
from kgaa.types import Array, Recipe, Video

Compute = Callable[[Path, Array, Target], Generator[tuple[Row, list[str]], None, None]]
"""Given rising times in microseconds, yields a row for each, with the names of its class numbers."""

SECOND = 1_000_000
_ROUNDING_SECONDS = 0.05
_BLANK_LEVELS = 5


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


def is_blank(pixels: Array) -> bool:
    """A camera that is waking up gives pictures on which a trial would show nothing."""
    return bool(pixels[..., :3].std() < _BLANK_LEVELS)


@dataclass(frozen=True)
class Rows:
    """One video's rows in one stage. ``target`` makes those that are missing."""

    stage: str
    video: Video
    about: Mapping[str, Any]
    """All that the rows depend on besides the video."""
    settings: Settings
    target: Target

    @cached_property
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
    stage: str, video: Video, recipe: Recipe, model: Pretrained, example: Callable[[], Array], **options: str
) -> Rows:
    """The rows to use: those of this machine's fastest target, unless the video was begun in another.

    Such rows are kept and completed in fp32, except in a precision that has not passed this machine's trial.
    ``example`` gives the network's input, should the trial be due.
    """
    settings, choices = model.settings, model.targets
    about = {"recipe": asdict(recipe), "decoder": settings.decoder, **options}
    about |= {"treatment": video.treatment} if video.treatment else {}

    def rows(target: Target, precision: str | None = None) -> Rows:
        return Rows(stage, video, about | {"precision": precision or target.precision}, settings, target)

    def begun(verdict: Target | None) -> Iterator[Rows]:
        if verdict:
            yield rows(verdict)
        if settings.precision == "auto":
            exact = next(target for target in [verdict, *choices] if target and target.precision == "fp32")
            doubted = {each.precision for each in takewhile(lambda each: each != verdict, choices)} - {"fp32"}
            yield from (rows(exact, each) for each in ("fp32", "fp16", "bf16", "int8") if each not in doubted)

    def existing() -> Rows | None:
        return next((each for each in begun(model.verdict) if each.folder.is_dir()), None)

    if found := existing():
        return found
    target = model.verdict or model.trial(example())
    return existing() or rows(target)
