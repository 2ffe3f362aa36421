"""The forecast that users get: the likeliest steps, from the network and from the tracker's rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kgaa.knowledge.names import IDLE
from kgaa.models.decoding import Decoder
from kgaa.models.evidence import overlaps
from kgaa.models.network import QUANTILES
from kgaa.models.observation import Observation
from kgaa.models.prediction import Curves, Future, Predicted
from kgaa.models.rollouts import roll_out
from kgaa.models.tracker import LEVELS, Tracker, likeliest
from kgaa.types import Array, Next


@dataclass(frozen=True)
class OutlookSettings:
    rollouts: float = 0.5
    """Their share beside the network's, in the steps and the time left. At 0 it names the next step too."""
    trailing: float = 0.0
    """The usual idle seconds after a video's last step."""
    pace: float = 0.6
    """How much a new person's pace varies, as a share of how much a step's length does."""


class Outlook(NamedTuple):
    future: Future
    next: tuple[Next, ...]
    following: Array
    """Each label's chance of being the next step."""
    remaining: tuple[float, ...]


_UNSURE_IDLE = 0.25
_NORMAL = np.array([-1.2816, -0.5244, 0, 0.5244, 1.2816])
"""The standard normal distribution at ``QUANTILES``."""


@dataclass(frozen=True, eq=False)
class Planner:
    tracker: Tracker
    decoder: Decoder
    settings: OutlookSettings

    def __call__(self, observation: Observation, predicted: Predicted, end: float | None) -> Outlook:
        """``end`` is that of the activity, if it is known."""
        tracker, settings, now, situation = (
            self.tracker,
            self.settings,
            observation.now,
            observation.situation,
        )
        left, ticks, share = predicted.left(), self.decoder.settings.ticks, settings.rollouts
        work = np.maximum(left - settings.trailing, left / 4)
        if share:
            assert observation.track is not None
            rollouts = roll_out(tracker.filter, observation.track.beam, now)
            work = self._pooled(work, np.quantile(rollouts.ends[:, -1], QUANTILES))
            left = work + settings.trailing
        if end is not None:
            left = np.array([end - now])
            work = np.maximum(left - settings.trailing, left / 4)

        curves, middle = predicted.curves(left, ticks), float(np.median(left))
        edges = np.linspace(0, curves.edges[-1], ticks + 1)
        to_ticks = overlaps(edges, curves.edges[:-1], curves.edges[1:])
        central, blended = to_ticks @ curves.central, to_ticks @ curves.blended
        idle = np.zeros(ticks)
        if share:
            scales = 1.0 if end is None else work / rollouts.ends[:, -1].clip(1e-3)
            drawn = rollouts.chances((edges[1:] + edges[:-1]) / 2, len(tracker.steps) + 1, scales)
            idle, by_label = (
                drawn[:, -1],
                drawn[:, tracker.classes] / np.bincount(tracker.classes)[tracker.classes],
            )
            central, blended = ((1 - share) * own + share * by_label for own in (central, blended))
            coming = situation.next
            following = np.array(
                [sum(step.probability for step in coming if step.action == label) for label in tracker.labels]
            )
        else:
            following, coming = self._following(Curves(edges, central, blended), observation)

        allowed, waiting = self._allowed(edges, observation, coming if share else ())
        gains = np.where(allowed, central + 1e-6, 0)
        # Idle time lies between all the steps, so far ahead it would always be the likeliest.
        gains[:, tracker.classes == len(tracker.steps)] *= np.where(share and idle < 0.5, _UNSURE_IDLE, 1)[
            ..., None
        ]
        likeliest_steps = replace(self.decoder, settings=replace(self.decoder.settings, balance=0, peaks=0))
        path = likeliest_steps.path(gains, 0.0, length_known=end is not None)
        actions, chances = (
            [tracker.labels[action] for action in path.tolist()],
            blended[np.arange(ticks), path],
        )
        actions[:waiting], chances[:waiting] = [IDLE] * waiting, idle[:waiting]
        future = Future(actions, chances, blended, now + edges, now + middle, self.decoder)
        remaining = np.quantile(work, [0, 0.5, 1]).round(3).tolist()
        return Outlook(future, coming, following, tuple(remaining))

    def _pooled(self, network: Array, rollouts: Array) -> Array:
        """The quantiles' weighted geometric mean, widened by their disagreement and by the pace."""
        logs = np.log(np.stack([network, rollouts]) + self.tracker.settings.tick)
        pooled, middle = (
            np.array([1 - self.settings.rollouts, self.settings.rollouts]) @ logs,
            len(network) // 2,
        )
        variance = logs[:, middle].var() + (self.settings.pace * self.tracker.procedure.steps.spread) ** 2
        return np.exp(
            pooled[middle]
            + np.sign(_NORMAL) * np.sqrt((pooled - pooled[middle]) ** 2 + variance * _NORMAL**2)
        )

    def _following(self, curves: Curves, observation: Observation) -> tuple[Array, tuple[Next, ...]]:
        """Whenever the step under way loses probability, the others share that in proportion to their own."""
        labels, now = self.tracker.labels, observation.situation.now
        others = curves.blended * [
            label in self.tracker.steps and label != (now and now.action) for label in labels
        ]
        begun = np.maximum.accumulate(others.sum(axis=1))
        following = np.diff(begun, prepend=0) @ (others / (others.sum(axis=1, keepdims=True) + 1e-9))
        waits = curves.edges[np.searchsorted(begun, LEVELS * begun[-1])]
        return following, likeliest(labels, following, tuple(waits.round(3).tolist()))

    def _allowed(self, edges: Array, observation: Observation, coming: Sequence[Next]) -> tuple[Array, int]:
        """(ticks, labels) so that the steps begin with the one under way and go on with the next.

        Then the ticks of idle time at the start, for a model that has no label for that.
        """
        tracker, now, ticks = self.tracker, observation.situation.now, len(edges) - 1
        labels, idle = np.array(tracker.labels), tracker.classes == len(tracker.steps)
        allowed, waiting = np.ones((ticks, len(labels)), bool), 0
        if coming:
            action, wait = coming[0].action, coming[0].starts_in[1]
            length = tracker.procedure.steps.medians[tracker.steps.index(action)]
            start = int(np.clip(round(wait / edges[1]), 1, 0.9 * ticks))
            allowed[:start] = idle | (labels == (now.action if now else ""))
            allowed[start : start + max(1, round(length / edges[1]))] = labels == action
            if not allowed[0].any():
                allowed[:start], waiting = labels == action, start
        if now:
            allowed[0] = labels == now.action
        return allowed, waiting
