"""From a probability for each action at each future time to a list of steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgaa.types import Array


@dataclass(frozen=True)
class DecoderSettings:
    balance: float = 1.0
    """0 picks the likeliest action at each time. 1 values every action's recall alike, as MoC does."""
    balance_without_length: float = 0.7
    """What that is multiplied by where the activity's length is only an estimate."""
    slope: float = 1.0
    offset: float = 0.0
    """Platt scaling of a step's confidence."""
    ticks: int = 200
    """The time remaining is decoded in this many equal parts."""
    horizons: Sequence[float] = (0.1, 0.2, 0.3, 0.5, 1.0)
    """The shares of the activity ahead over which an action's recall counts."""
    far: float = 1.0
    """What the last of those counts for, beside each of the nearer ones."""
    floor: float = 0.03
    """Added to each action's usual time, as a share of the mean. Few videos overstate how rare some are."""
    own: float = 0.0
    """The share of an action's length that is added too. A rare action's recall rests on this one video, so
    a right second is worth less if the action is long."""
    plain: float = 0.1
    """What frame accuracy counts for, beside the mean of the actions' recall."""
    peaks: float = 0.3
    """How strongly each action is drawn to its likeliest time, so that it shows as a step."""
    contenders: int = 4
    """The actions that each tick puts forward."""
    switch: float = 0.02
    unheard_of: float = 8.0
    """The costs, in nats, of starting a step, and of an order of two actions that training never showed."""
    repeat: float = 2.0
    """Doing an action again costs this many times its surprise."""
    main_share: float = 0.12
    boost: float = 0.2
    boosts: int = 6
    """An action expected to take ``main_share`` of the time gains ``boost`` nats, up to ``boosts`` times."""


@dataclass(frozen=True, eq=False)
class Decoder:
    """What the training videos showed, and how to weigh it."""

    follows: Array
    """(classes, classes) whether the column's action ever came straight after the row's."""
    later: Array
    """(classes, classes) of the videos with the row's action, the share in which the column's came after."""
    usual: Array
    """(parts + 1, classes) the mean seconds that each action has taken by each point of an activity."""
    lengths: Array
    """(classes,) each action's mean seconds in a video that has it."""
    settings: DecoderSettings

    def usual_between(self, shares: Array) -> Array:
        """(len(shares) - 1, classes) the usual seconds of each action between points of the activity."""
        return np.diff(interpolated(self.usual, np.linspace(0, 1, len(self.usual)), shares), axis=0)

    def path(self, probabilities: Array, alpha: float, length_known: bool = True) -> Array:
        """The class at each tick, from (ticks, classes) probabilities for all that follows ``alpha``."""
        settings = self.settings
        balance = settings.balance * (1 if length_known else settings.balance_without_length)
        gains = probabilities * self._rarity(alpha, len(probabilities)) ** balance + 1e-12
        gains *= (gains / gains.max(axis=0)) ** settings.peaks
        contenders = np.unique(np.argsort(-gains, axis=1)[:, : settings.contenders])
        among = np.ix_(contenders, contenders)
        changes = settings.switch + settings.unheard_of * ~self.follows[among]
        conflicts = settings.unheard_of * (self.later[among] == 0)
        np.fill_diagonal(conflicts, -settings.repeat * np.log(self.later.diagonal()[contenders].clip(0.01)))
        scores, expected = np.log(gains[:, contenders]), probabilities[:, contenders].sum(axis=0)
        path = viterbi(scores, changes, conflicts)
        for _ in range(0 if length_known else settings.boosts):
            # With times this unsure, a main step can be second best throughout. Raise it until it shows.
            ticks = np.bincount(path, minlength=len(contenders))
            fits = ((self.later + self.later.T)[among] > 0) | np.eye(len(contenders), dtype=bool)
            starved = (
                (expected > settings.main_share * len(path))
                & (ticks < expected / 2)
                & fits[ticks > 0].all(axis=0)
            )
            if not starved.any():
                break
            scores += settings.boost * starved
            path = viterbi(scores, changes, conflicts)
        return contenders[path]

    def confidence(self, probability: Array) -> Array:
        return 1 / (1 + np.exp(-self.settings.slope * logit(probability) - self.settings.offset))

    def _rarity(self, alpha: float, ticks: int) -> Array:
        """(ticks, classes) what a right tick adds to its action's recall, over the horizons that hold it.

        Without this a short step, whose time is never certain, would always lose to a long one.
        """
        settings, horizons = self.settings, np.array(self.settings.horizons)
        totals = self.usual_between(np.append(alpha, alpha + horizons)).cumsum(axis=0) + 1e-9
        mean = totals.mean(axis=1, keepdims=True)
        totals += settings.own * np.minimum(self.lengths, horizons[:, None] * self.usual[-1].sum())
        worth = 1 / (totals + settings.floor * mean) + settings.plain / mean
        worth[-1] *= settings.far
        ahead = (np.arange(ticks) + 0.5) / ticks * (1 - alpha)
        return (ahead[:, None] < horizons) @ worth


def viterbi(scores: Array, changes: Array, conflicts: Array) -> list[int]:
    """The columns that collect the most, less the cost of each change from one to another.

    A change also costs the worst of its ``conflicts`` with the columns visited before. Each column keeps the
    history of its best path only, which is enough to keep a forecast to one activity, done once.
    """
    columns = np.arange(len(changes))
    best, history, came_from = scores[0], conflicts, []
    for row in scores[1:]:
        options = best[:, None] - changes - history
        options[columns, columns] = best
        came_from.append(options.argmax(axis=0))
        best, history = options[came_from[-1], columns] + row, np.maximum(history[came_from[-1]], conflicts)
    path = [best.argmax()]
    for sources in reversed(came_from):
        path.append(sources[path[-1]])
    return path[::-1]


def logit(probability: Array) -> Array:
    clipped = probability.clip(1e-4, 1 - 1e-4)
    return np.log(clipped / (1 - clipped))


def interpolated(rows: Array, places: Array, wanted: Array) -> Array:
    """``np.interp`` for a table with one row at each of ``places``."""
    position = np.interp(wanted, places, np.arange(len(places)))
    below = position.astype(int).clip(max=len(places) - 2)
    return rows[below] + (position - below)[:, None] * (rows[below + 1] - rows[below])
