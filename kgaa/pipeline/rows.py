"""What the feature and object stages share: the observed span, the precision, and the missing rows."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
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
    """One video's rows in one stage, as one target makes them."""

    stage: str
    video: Video
    recipe: Recipe
    settings: Settings
    target: Target
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def about(self) -> dict[str, Any]:
        """All that the rows depend on besides the video."""
        running = {"precision": self.target.precision, "decoder": self.settings.decoder}
        return {"recipe": asdict(self.recipe), **running, **self.options}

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
                blocks.save(number, rows)
        return blocks.columns(wanted.tolist()), blocks.labels, len(todo)


def chosen(rows: Mapping[Target, Rows], model: Pretrained, trial: Callable[[], Target]) -> Rows:
    """The rows of the target that ``model`` is to run on.

    A video that was begun in fp32 and in nothing faster stays in fp32, so that its rows are not lost.
    """
    verdict = model.verdict(list(rows))
    preferred = filter(None, [verdict, *(target for target in rows if target.precision == "fp32")])
    begun = next((target for target in preferred if rows[target].folder.is_dir()), None)
    return rows[begun or verdict or trial()]
