"""The tracker's prior: in which order a task's steps come, and how long they and the pauses last.

Tables have an entry for each step, and one more: the start as what came last, the end as what comes next.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgaa.models.evidence import softmax
from kgaa.types import Array

ORDER_TERMS = "follows", "common", "done", "not done", "repeated", "resumed", "ends", "precedes"

_LOGISTIC = math.sqrt(3) / math.pi
"""The scale of a logistic distribution whose deviation is 1."""


@dataclass(frozen=True, eq=False)
class Order:
    """A log-linear model of the next step, given the last one and the set of those that are done."""

    follows: Array
    """(last, next) how often the one came straight after the other."""
    done_before: Array
    """(next, steps) how often each step was done when the next began."""
    weights: Array
    """One for each of ``ORDER_TERMS``."""
    surprise: Array
    """The chance of any step whatever, which lets clear evidence overturn the rest."""

    def chances(self, last: Array, done: Array) -> Array:
        """(..., next) for each ``last`` step, with its (..., steps) mask of those that are ``done``."""
        by_last, by_done = self._logits
        usual = softmax(by_last[last] + done @ by_done)
        return (1 - self.surprise) * usual + self.surprise / len(by_last)

    def terms(self) -> tuple[Array, Array]:
        """Each term's logits, (terms, last, next), and what a done step adds, (terms, steps, next)."""
        follows, size = self.follows.astype(float), len(self.follows)
        counts, same, end = follows.sum(axis=0), np.eye(size, size - 1), np.eye(size)[-1]
        usual = np.where(
            same,
            (np.trace(self.done_before) + 0.5) / (counts[:-1].sum() + 1),
            (self.done_before.sum(axis=0) + 0.5) / (counts.sum() + 1),
        )
        done = (self.done_before + usual) / (counts[:, None] + 1)
        yes, no, common = np.log(done), np.log1p(-done), (counts + 0.5) / (counts + 0.5).sum()
        terms = {
            "follows": (np.log((follows + 2 * common) / (follows.sum(axis=1, keepdims=True) + 2)), 0),
            "common": (np.log(common), 0),
            "done": (0, yes * (1 - same)),
            "not done": ((no * (1 - same)).sum(axis=1), -no * (1 - same)),
            "repeated": ((no * same).sum(axis=1), (yes - no) * same),
            "resumed": (np.eye(size), 0),
            "ends": (end, 0),
            "precedes": (np.log1p(follows.T * size / 2) * np.outer(1 - end, 1 - end), 0),
        }
        return (
            np.stack([np.broadcast_to(terms[name][0], follows.shape) for name in ORDER_TERMS]),
            np.stack([np.broadcast_to(terms[name][1], same.shape).T for name in ORDER_TERMS]),
        )

    @cached_property
    def _logits(self) -> tuple[Array, ...]:
        return tuple(np.tensordot(self.weights, table, 1) for table in self.terms())


@dataclass(frozen=True, eq=False)
class Durations:
    """Log-logistic lengths."""

    medians: Array
    spread: Array
    """The deviation of their logarithms."""

    @property
    def means(self) -> Array:
        return self.medians * np.exp(self.spread**2 / 2)

    def outlasts(self, which: Array, seconds: Array) -> Array:
        """The chance that each lasts longer than this."""
        return 1 / (1 + (seconds.clip(0) / self.medians[which]) ** (1 / (_LOGISTIC * float(self.spread))))

    def left(self, which: Array, age: Array, level: Array) -> Array:
        """The quantile at ``level`` of the seconds to come, for one that has lasted ``age``."""
        beyond = self.outlasts(which, age) * (1 - level)
        return (self.medians[which] * (1 / beyond - 1) ** (_LOGISTIC * self.spread) - age).clip(0)


@dataclass(frozen=True, eq=False)
class Procedure:
    order: Order
    steps: Durations
    pauses: Durations
    """The one after each step."""
    pausing: Array
    """The chance of that pause."""
    shares: Array
    """Each step's share of the training videos' time, and then that of idle time."""

    @property
    def size(self) -> int:
        """How many steps there are. It is also the number of the start, of the end and of idle time."""
        return len(self.shares) - 1

    @classmethod
    def from_tensors(cls, tensors: dict[str, Array]) -> "Procedure":
        order = Order(*(tensors[name] for name in ("follows", "done_before", "weights", "surprise")))
        steps, pauses = (Durations(tensors[name], tensors[f"{name}_spread"]) for name in ("steps", "pauses"))
        return cls(order, steps, pauses, tensors["pausing"], tensors["shares"])

    def tensors(self) -> dict[str, Array]:
        order = {
            name: getattr(self.order, name) for name in ("follows", "done_before", "weights", "surprise")
        }
        durations = {"steps": self.steps.medians, "steps_spread": self.steps.spread}
        durations |= {"pauses": self.pauses.medians, "pauses_spread": self.pauses.spread}
        return order | durations | {"pausing": self.pausing, "shares": self.shares}
