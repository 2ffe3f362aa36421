"""What the feature and object stages share: the observed span, the precision, and the missing rows."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, starmap, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.errors import ModelError, OptionError, VideoError, check_range
from kgaa.runtime.networks import Pretrained
from kgaa.runtime.targets import Target
from kgaa.settings import Settings
from kgaa.storage.blocks import Blocks, Row
from kgaa.storage.files import signature, unless_read_only
from kgaa.storage.recipes import cache_form
from kgaa.types import Array, Recipe, Video

Compute = Callable[[Path, Array, Target], Generator[tuple[Row, list[str]], None, None]]
"""Given rising times in microseconds, yields a row for each, with the names of its class numbers."""

SECOND = 1_000_000
_ROUNDING_SECONDS = 0.05
_PRECISIONS = "fp32", "fp16", "bf16", "int8"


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
    stage: str,
    video: Video,
    models: Iterator[tuple[Recipe, Pretrained]],
    choose: Callable[[], Target],
    **options: str,
) -> Rows:
    """The rows to use: those of this machine's fastest target, unless the video was begun in another.

    Such rows are kept and completed in fp32, except in a precision that has not passed this machine's trial.
    ``models`` gives the recipe with its network, and then any earlier names that rows may lie under.
    ``choose`` gives the target, holding the trial if that is due.
    """
    recipe, model = next(models)
    settings, choices = model.settings, model.targets
    about = {"decoder": settings.decoder, **options} | (
        {"treatment": video.treatment} if video.treatment else {}
    )

    def rows(recipe: Recipe, target: Target, precision: str | None = None) -> Rows:
        own = {"recipe": cache_form(recipe), "precision": precision or target.precision}
        return Rows(stage, video, about | own, settings, target)

    def begun(recipe: Recipe, verdict: Target | None) -> Iterator[Rows]:
        if verdict:
            yield rows(recipe, verdict)
        if settings.precision == "auto":
            exact = next(target for target in [verdict, *choices] if target and target.precision == "fp32")
            doubted = {each.precision for each in takewhile(lambda each: each != verdict, choices)} - {"fp32"}
            yield from (rows(recipe, exact, each) for each in _PRECISIONS if each not in doubted)

    def existing(recipe: Recipe, model: Pretrained) -> Rows | None:
        return next((each for each in begun(recipe, model.verdict) if each.folder.is_dir()), None)

    if found := next(filter(None, starmap(existing, chain([(recipe, model)], models))), None):
        return found
    target = choose()
    return existing(recipe, model) or rows(recipe, target)
