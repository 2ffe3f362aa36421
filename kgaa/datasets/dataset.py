"""What every layout is read into."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from kgaa.errors import DataError, VideoError
from kgaa.knowledge.names import IDLE, fold, is_background
from kgaa.storage.files import key_of
from kgaa.types import Array, Segment

log = logging.getLogger("kgaa")

T = TypeVar("T")
R = TypeVar("R")

GAP_SECONDS = 0.1
"""A shorter gap between two steps is rounding. A longer one is idle time."""

_MOST_MISTAKES = 50
_FEWEST_GROUPS, _MOST_FOLDS = 5, 6
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Timeline:
    """A video's actions, without gaps, from 0 s."""

    name: str
    file: Path
    """Where the labels are written."""
    segments: tuple[Segment, ...]
    video: Path | None = None
    features: Path | None = None

    @property
    def duration(self) -> float:
        return self.segments[-1].end

    @property
    def key(self) -> str:
        """Recognises this video in another copy of the data set."""
        return key_of(self.name, [round(s.end / self.duration, 3) for s in self.segments])[:8]

    def frames(self, fps: float) -> Array:
        """The action in the middle of each frame."""
        middles = (np.arange(max(1, round(self.duration * fps))) + 0.5) / fps
        ends = [segment.end for segment in self.segments[:-1]]
        return np.array([segment.action for segment in self.segments], object)[np.searchsorted(ends, middles)]


@dataclass(frozen=True)
class Split:
    train: list[Timeline]
    test: list[Timeline]


@dataclass(frozen=True)
class Dataset:
    folder: Path
    fps: float
    """The rate at which frames are counted in evaluation, and in any files that count them."""
    timelines: list[Timeline]
    splits: dict[int, Split]
    """Empty if the data set names none."""


class Spellings:
    """Gives ``Take Cup`` and ``take_cup`` the spelling that came first."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.known = {fold(label): label for label in known}

    def __call__(self, label: str) -> str:
        return self.known.setdefault(fold(label), label)

    def idle(self) -> str:
        return next((label for label in self.known.values() if fold(label) in ("sil", IDLE)), IDLE)


def each_checked(read: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``read`` for every item. One run names every video's mistake, all but the first as notices."""
    results, errors = [], []
    for item in items:
        try:
            results.append(read(item))
        except (DataError, VideoError) as error:
            errors.append(error)
    for mistake in errors[1:_MOST_MISTAKES]:
        log.warning("%s", mistake.line)
    if errors[1:]:
        raise DataError(f"{errors[0].line} ({len(errors)} videos have mistakes)")
    if errors:
        raise errors[0]
    return results


def gapless(steps: Sequence[Segment], duration: float, idle: str) -> tuple[Segment, ...]:
    """Ordered steps as a whole timeline: gaps become idle time, and neighbours of one action merge."""
    actions, starts, reached = [], [], 0.0
    for step in [*(step for step in steps if step.start < duration), Segment(idle, duration, duration)]:
        if step.start - reached > GAP_SECONDS + 1e-9:
            actions.append(idle)
            starts.append(reached)
        if step.end > max(reached, step.start):
            actions.append(step.action)
            starts.append(max(reached, step.start) if starts else 0.0)
            reached = step.end
    kept = [i for i, action in enumerate(actions) if not i or action != actions[i - 1]]
    ends = [*(starts[i] for i in kept[1:]), duration]
    return tuple(Segment(actions[i], starts[i], end) for i, end in zip(kept, ends, strict=True))


def check_length(labelled: float, other: float, what: str, file: Path, fps: float) -> None:
    """Labels and a video or its features, in seconds, may differ by a few frames and no more."""
    if abs(labelled - other) > max(10 / fps, 0.5) + 1e-6:
        raise DataError(
            f"{file}: the labels last {labelled:.1f} s ({round(labelled * fps)} frames) but {what} lasts "
            f"{other:.1f} s ({round(other * fps)}); check --fps, and that both are of one recording"
        )


def labels_of(timelines: Iterable[Timeline]) -> tuple[str, ...]:
    return tuple(sorted({segment.action for timeline in timelines for segment in timeline.segments}))


def usual_step(timelines: Iterable[Timeline]) -> float:
    """The median length of a step, which sets a task's scale of time."""
    lengths = [s.end - s.start for t in timelines for s in t.segments if not is_background(s.action)]
    return float(np.median(lengths or 1))


def groups_of(timelines: Sequence[Timeline]) -> list[list[Timeline]]:
    """Videos that must stay on one side of a split.

    One person's videos are alike, and Breakfast films one performance with up to five cameras. So names that
    begin alike (``P03_``, ``rgb-01-``) stay together, provided that this leaves enough groups.
    """
    groups = defaultdict(list)
    for timeline in timelines:
        name = timeline.name
        groups[name.partition("_")[0] if "_" in name else name.rpartition("-")[0] or name].append(timeline)
    return list(groups.values()) if len(groups) >= _FEWEST_GROUPS else [[timeline] for timeline in timelines]


def folds_of(timelines: Sequence[Timeline]) -> list[list[Timeline]]:
    """Parts to leave out in turn."""
    groups = groups_of(timelines)
    count = min(_MOST_FOLDS, len(groups))
    return [[timeline for group in groups[fold::count] for timeline in group] for fold in range(count)]


def hold_out(
    timelines: Sequence[Timeline], rng: np.random.Generator
) -> tuple[list[Timeline], list[Timeline]]:
    """Training and validation videos. A lone one is both."""
    if len(groups := groups_of(timelines)) == 1:
        return list(timelines), list(timelines)
    shuffled = [groups[i] for i in rng.permutation(len(groups))]
    held = max(1, round(_VALIDATION_SHARE * len(groups)))
    return [t for group in shuffled[held:] for t in group], [t for group in shuffled[:held] for t in group]
