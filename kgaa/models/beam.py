"""A Bayes filter over what has been done: a hidden semi-Markov model, of which a beam of states is kept.

A state is the set of steps done, the last step, and a phase. A step passes through a few phases, which
gives it an Erlang length. Then it leads to another step, or first to a pause.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kgaa.models.procedure import Procedure
from kgaa.types import Array

PHASES = 3
PAUSE, REST, BREAK = range(PHASES, PHASES + 3)
"""A usual pause, a long one, and time in which the task is out of sight, perhaps in the middle of a step."""

MOST_DONE = 500
"""A run that never ends keeps only this many of its steps."""

_GLIMPSE = 1e-4
_STATES = BREAK + 1
_LATER_RUN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class BeamSettings:
    width: int = 128
    early: float = 0.1
    """The chance, over its usual length, that a step breaks off in any phase."""
    resting: float = 0.1
    rest_steps: float = 2.0
    """The share of pauses that are long, and their length in usual steps."""
    rest_ends: float = 4.0
    """How many times the odds that the run is over rise with a long pause."""
    same_step: float = 0.25
    """A step that goes on within this share of its usual length is still the same."""
    glimpse: float = 2.5
    """The most seconds for which the picture of someone leaving may be taken for a step."""
    restart: float = 1.0
    """The trust in a new run that follows at once, since mistaken rows look like one."""
    new_run: float = 0.9
    """The probability at which a new run is taken as a fact."""


class Beam(NamedTuple):
    """A column for each property of the states."""

    weights: Array
    steps: Array
    phases: Array
    later_run: Array
    """Whether the task has started again."""
    done: Array
    """(states, steps)"""
    keys: Array
    """A hash of ``done``."""
    chances: Array
    """(states, next) by the order alone."""
    since: Array
    ended: Array
    """When the last step began, and if it is over, when it ended."""
    pasts: Array
    """A tuple of (step, start, end) for each of the earlier steps, on the likeliest way to the state."""

    @property
    def working(self) -> Array:
        return self.phases < PHASES

    @property
    def best(self) -> int:
        return int(self.weights.argmax())

    @property
    def classes(self) -> Array:
        """The step under way, or the number of idle time."""
        return np.where(self.working, self.steps, self.done.shape[1])

    def only(self, chosen: Array) -> "Beam":
        kept = Beam(*(column[chosen] for column in self))
        return kept._replace(weights=kept.weights / kept.weights.sum())


class Links(NamedTuple):
    """How one beam came from the one before: each way's parent, its child, and its share of the child."""

    parents: Array
    children: Array
    shares: Array


class Filter:
    def __init__(self, procedure: Procedure, settings: BeamSettings) -> None:
        self.procedure, self.settings, self._size = procedure, settings, procedure.size
        self._salts = np.random.default_rng(0).integers(2**63, size=self._size, dtype=np.uint64)
        self._moves = lru_cache(maxsize=8)(self._moves_in)
        done, pasts = np.zeros((1, self._size), bool), np.empty(1, object)
        steps, pasts[0] = np.array([self._size]), ()
        chances = procedure.order.chances(steps, done)
        chances[:, -1] = 0
        self.start = Beam(
            *(np.ones(1), steps, np.array([PAUSE]), np.zeros(1, bool), done, np.zeros(1, np.uint64)),
            *(chances / chances.sum(), np.zeros(1), np.zeros(1), pasts),
        )

    def advance(self, beam: Beam, time: float, seconds: float, likelihoods: Array) -> tuple[Beam, Links]:
        """After ``seconds`` with these ``likelihoods`` of the steps and idleness. Changes are at ``time``."""
        return self._moved(beam, time, self._moves(round(seconds, 4))[beam.steps, beam.phases], likelihoods)

    def told(self, beam: Beam, step: int, start: float, end: float) -> Beam:
        """Knowing that this step was under way from ``start`` to ``end``."""
        moves = np.eye(_STATES, _STATES + 1)[beam.phases]
        moves[:, -1] = beam.classes != step
        beam, _ = self._moved(beam, start, moves, np.arange(self._size + 1) == step)
        progress = (end - beam.since) / self.procedure.steps.means[step]
        return beam._replace(phases=(PHASES * progress).astype(int).clip(0, PHASES - 1))

    def stopped(self, beam: Beam, time: float, phase: int) -> Beam:
        """Knowing that no step has been under way since ``time``."""
        return beam._replace(
            phases=np.where(beam.working, phase, beam.phases), ended=np.where(beam.working, time, beam.ended)
        )

    def broken_off(self, beam: Beam, time: float) -> Beam:
        """The task went out of sight. That takes a moment to tell, so a step just begun is doubted."""
        if not beam.working.any():
            return beam
        usual = self.procedure.steps.medians[beam.steps.clip(max=self._size - 1)]
        glimpsed = beam.working & (time - beam.since < np.minimum(usual / 3, self.settings.glimpse))
        weights = beam.weights * np.where(glimpsed, _GLIMPSE, 1)
        return self.stopped(beam._replace(weights=weights / weights.sum()), time, BREAK)

    def following(self, beam: Beam) -> Array:
        """(states, next) what comes next. A step that broke off early is likely to go on."""
        if not (beam.phases > PAUSE).any():
            return beam.chances
        chances, broken = beam.chances.copy(), np.flatnonzero(beam.phases == BREAK)
        chances[beam.phases > PAUSE, -1] *= self.settings.rest_ends
        steps, ages = beam.steps[broken], (beam.ended - beam.since)[broken]
        resumes = 0.1 + 0.7 * self.procedure.steps.outlasts(steps, 2 * ages)
        chances[broken, steps] += resumes / (1 - resumes)
        return chances / chances.sum(axis=1, keepdims=True)

    def _moved(self, beam: Beam, time: float, moves: Array, likelihoods: Array) -> tuple[Beam, Links]:
        size, width, count = self._size, self.settings.width, len(beam.weights)
        masses, chances = beam.weights[:, None] * moves, self.following(beam)
        stays, leaves = masses[:, :-1], masses[:, -1]
        stays[:, :PHASES] *= likelihoods[beam.steps, None]
        stays[:, PHASES:] *= likelihoods[-1]
        enters = leaves[:, None] * chances[:, :-1] * likelihoods[:-1]
        ends = leaves * chances[:, -1] * ~beam.later_run
        ends *= self.settings.restart ** np.where(beam.phases > PAUSE, 0.5, 1)
        # A row for each state, and one for a new run. A column for each phase, and for entering each step.
        ways = np.zeros((count + 1, _STATES + size))
        ways[:-1, :_STATES], ways[:-1, _STATES:] = stays, enters
        ways[-1, _STATES:] = ends.sum() * self.start.chances[0, :-1] * likelihoods[:-1]

        # Every step keeps its best way in and its best state, so that none is ever ruled out.
        flat, most = ways.ravel(), 3 * width
        taken = flat > (np.partition(flat, -most)[-most] if len(flat) > most else 0)
        taken[enters.argmax(axis=0) * ways.shape[1] + _STATES + np.arange(size)] = True
        taken[-size:] = True
        chosen = np.flatnonzero(taken & (flat > 0))
        chosen = chosen[np.argsort(-flat[chosen], kind="stable")]
        parents, columns = np.divmod(chosen, ways.shape[1])
        restarts, entering = parents == count, columns >= _STATES
        parents[restarts] = ends.argmax()
        steps, phases = np.where(entering, columns - _STATES, beam.steps[parents]), columns * ~entering
        known = steps.clip(max=size - 1)
        new = entering & (restarts | ~beam.done[parents, known])
        keys, later_run = beam.keys[parents] * ~restarts ^ self._salts[known] * new, beam.later_run[parents]
        later_run |= restarts

        states = keys + (steps * _STATES + phases).astype(np.uint64) + _LATER_RUN * later_run
        _, firsts, merged = np.unique(states, return_index=True, return_inverse=True)
        weights = np.bincount(merged, flat[chosen])
        ranked = np.argsort(-weights, kind="stable")
        kept = np.arange(len(ranked)) < width
        kinds = 2 * np.where(phases < PHASES, steps, size) + later_run
        kept[np.unique(kinds[firsts[ranked]], return_index=True)[1]] = True
        ranked = ranked[kept]
        places = np.full(len(weights), -1)
        places[ranked] = np.arange(len(ranked))
        links = Links(
            parents.astype(np.int16), places[merged].astype(np.int16), flat[chosen] / weights[merged]
        )

        best = firsts[ranked]
        old = Beam(*(column[parents[best]] for column in beam))
        after = old._replace(
            weights=weights[ranked] / weights[ranked].sum(),
            steps=steps[best],
            phases=phases[best],
            later_run=later_run[best],
            keys=keys[best],
            ended=np.where(old.working, time, old.ended),
        )
        self._enter(after, old.steps, np.flatnonzero(entering[best]), restarts[best], time)
        return after, links

    def _enter(self, beam: Beam, before: Array, entering: Array, restarts: Array, time: float) -> None:
        """Begin the step of each of the ``entering`` states, in place."""
        beam.done[restarts] = False
        steps = beam.steps[entering]
        beam.done[entering, steps] = True
        beam.chances[entering] = self.procedure.order.chances(steps, beam.done[entering])
        soon = time - beam.ended[entering] < self.settings.same_step * self.procedure.steps.medians[steps]
        others = entering[(before[entering] != steps) | ~soon | restarts[entering]]
        columns = others, restarts[others], before[others], beam.since[others], beam.ended[others]
        for state, anew, *last in zip(*(column.tolist() for column in columns), strict=True):
            first = anew or last[0] == self._size
            beam.pasts[state] = () if first else (*beam.pasts[state][-MOST_DONE:], tuple(last))
        beam.since[others] = time

    def _moves_in(self, seconds: float) -> Array:
        """(steps, phases, phases + 1) the chance of each phase after ``seconds``, and then of a new step."""
        procedure, settings = self.procedure, self.settings
        moves, means = np.zeros((self._size + 1, _STATES, _STATES + 1)), procedure.steps.means
        advances = (PHASES * seconds / means).clip(max=PHASES)
        for phase in range(PHASES):
            for count in range(PHASES - phase):
                poisson = np.exp(-advances) * advances**count / math.factorial(count)
                moves[:-1, phase, phase + count] = poisson * np.exp(-settings.early * advances / PHASES)
            over = 1 - moves[:, phase].sum(axis=1)
            moves[:, phase, PAUSE], moves[:, phase, -1] = (
                over * procedure.pausing,
                over * (1 - procedure.pausing),
            )
        paused = -np.expm1(-(seconds / procedure.pauses.means).clip(max=3))
        rested = -np.expm1(-seconds / (settings.rest_steps * means.mean()))
        moves[:, PAUSE, PAUSE], moves[:, PAUSE, REST] = 1 - paused, paused * settings.resting
        moves[:, PAUSE, -1] = paused * (1 - settings.resting)
        moves[:, REST, REST], moves[:, REST, -1] = 1 - rested, rested
        moves[:, BREAK, BREAK], moves[:, BREAK, -1] = 1 - paused, paused
        return moves
