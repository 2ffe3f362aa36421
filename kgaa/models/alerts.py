"""Alerts: steps that were passed over, or done out of order."""

from dataclasses import dataclass

import numpy as np

from kgaa.models.beam import Beam
from kgaa.types import Array

Raised = dict[int, tuple[str, float]]
"""By step: the kind of its alert, and the time."""


@dataclass(frozen=True, eq=False)
class Rules:
    needs: Array
    """(steps + 1, steps) whether the row's step, or the end, needs the column's to be done first."""
    sure_seconds: Array
    """(steps,) how long each must have been seen before an alert rests on it."""
    sure: Array
    """The probability at which an alert is raised."""

    def raised(self, before: Raised, beam: Beam, time: float, finished: bool, unfamiliar: float) -> Raised:
        """A skipped step that comes after all was out of order.

        A step that could have passed unrecognised in the run's ``unfamiliar`` seconds raises nothing.
        """
        if not self.needs.any():
            return before
        missing = (beam.done.astype(np.float32) @ self.needs[:-1] > 0) | (self.needs[-1] & finished)
        this_run = beam.weights * ~beam.later_run
        clear = (this_run @ (missing & ~beam.done) >= self.sure) & (unfamiliar < 2 * self.sure_seconds)
        passed_over = np.flatnonzero(clear).tolist()
        late = [step for step, (kind, _) in before.items() if kind == "skipped" and step not in passed_over]
        if not late and before.keys() >= set(passed_over):
            return before

        best = int(this_run.argmax())
        last = int(beam.steps[best]), beam.since[best], time if beam.working[best] else beam.ended[best]
        seen, starts = np.zeros(len(self.needs)), {}
        for step, start, end in (*beam.pasts[best], last):
            seen[step] += end - start
            starts[step] = float(start)
        plain = np.append(seen[:-1] >= self.sure_seconds, finished)
        skipped = {step: ("skipped", time) for step in passed_over if self.needs[plain, step].any()}
        done = this_run @ beam.done >= self.sure
        return skipped | before | {s: ("out_of_order", starts[s]) for s in late if plain[s] and done[s]}
