"""What a tracker should have said of a labelled video, and what one that sees nothing would say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgaa.knowledge.names import is_background
from kgaa.models.rollouts import roll_out, shares_of
from kgaa.models.tracker import Tracker
from kgaa.types import Array, Segment

NONE = ""


class Truth(NamedTuple):
    """At each of some instants. ``NONE`` and NaN stand where there is no such step."""

    now: Array
    next: Array
    """The first step to come that is not the one under way."""
    waits: Array
    """The seconds until it begins."""
    remaining: Array
    """The seconds until the last step ends."""


def truth_at(segments: Sequence[Segment], times: Array) -> Truth:
    """The present at a time is the moment just before it."""
    actions = [NONE if is_background(segment.action) else segment.action for segment in segments]
    coming = [
        next((later for later in range(at + 1, len(actions)) if actions[later] not in (NONE, action)), -1)
        for at, action in enumerate(actions)
    ]
    places = np.searchsorted([segment.end for segment in segments[:-1]], times - 1e-6)
    names, starts = np.array([*actions, NONE], object), np.array([*(s.start for s in segments), np.nan])
    end = max((segment.end for segment, action in zip(segments, actions, strict=True) if action), default=0)
    nexts = np.array(coming)[places]
    return Truth(
        names[places], names[nexts], starts[nexts] - times, np.where(times < end, end - times, np.nan)
    )


def by_the_clock(tracker: Tracker, times: Array) -> tuple[Array, Array]:
    """The likeliest step under way, and the likeliest next, from the usual order and lengths alone."""
    rollouts, size = roll_out(tracker.filter, tracker.start.beam, 0), len(tracker.steps)
    lasting = np.diff(rollouts.ends, prepend=0) > 0
    classes = np.pad(np.where(lasting, rollouts.classes, size), ((0, 0), (0, 2)), constant_values=size)
    coming = classes.copy()
    for at in reversed(range(classes.shape[1] - 1)):
        differs = (classes[:, at + 1] < size) & (classes[:, at + 1] != classes[:, at])
        coming[:, at] = np.where(differs, classes[:, at + 1], coming[:, at + 1])
    grid = np.linspace(0, times.max(), 512)
    now, following = (
        shares_of(np.take_along_axis(t, rollouts.at(grid), 1), size + 1) for t in (classes, coming)
    )
    names, places = (
        np.array([*tracker.steps, NONE], object),
        np.searchsorted(grid, times).clip(max=len(grid) - 1),
    )
    return names[now.argmax(axis=1)[places]], names[following[:, :-1].argmax(axis=1)[places]]
