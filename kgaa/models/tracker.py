"""The tracker: what has happened and what is happening. "The step under way" is defined here alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kgaa.knowledge.names import is_background
from kgaa.models.alerts import Raised, Rules
from kgaa.models.beam import MOST_DONE, PAUSE, Beam, BeamSettings, Filter, Links
from kgaa.models.evidence import Evidence, Sight, softmax
from kgaa.models.procedure import Procedure
from kgaa.types import TIME_TOLERANCE, Alert, Array, Next, Now, Seen, Segment, Situation, State

LEVELS = np.array([0.1, 0.5, 0.9])
"""The quantiles that a range of times gives."""

MOST_NEXT, LEAST_NEXT = 5, 0.05


@dataclass(frozen=True)
class TrackerSettings:
    tick: float
    """Of the rows that end within one such time, the first is read."""
    looks: float
    """How many independent looks a second of rows is worth, since neighbouring rows err together."""
    least_chance: float
    """Added to each score, so that no one row rules a step out."""
    balance: float = 0.5
    """The power of each action's share of the time that its score is divided by."""
    now: Sequence[float] = (0.6, 0.45, 0.1)
    smoothed: Sequence[float] = (0.6, 0.3, 0.1)
    """Calibration, live and of whole videos: the weights of ``calibration_terms``."""
    following: Sequence[float] = (0.7, 1.5, 0.0)
    """The same for the next step, whose row term is how much the row looks like the time before it."""
    waits: Sequence[float] = (1.0, 1.0, 1.0)
    """What each quantile of the time until the next step is multiplied by."""
    over: float = 0.6
    """The probability of the end at which idle time counts as finished."""


class Belief(NamedTuple):
    """The filter's probabilities before calibration. Each has a last entry for idle time, or for the end."""

    now: Array
    row: Array
    """The newest row's, by itself."""
    following: Array
    coming: Array
    waits: Array


class Track(NamedTuple):
    """All that the tracker keeps of a clip. Its size does not grow with time."""

    beam: Beam
    row: Array
    coming: Array
    time: float = 0.0
    instant: float = -math.inf
    """The end of the newest row that was read, and when its picture was taken."""
    sight: int = Sight.TASK
    fact: bool = False
    """Whether the present was stated."""
    run: int = 1
    alerts: Raised = {}  # noqa: RUF012  it is never changed
    unfamiliar: float = 0.0
    """The seconds of this run that were unlike the training videos."""
    links: Links | None = None
    """From the track before this. If None, the states are the same."""


@dataclass(eq=False)
class Tracker:
    labels: tuple[str, ...]
    procedure: Procedure
    settings: TrackerSettings
    search: BeamSettings = field(default_factory=BeamSettings)
    rules: Rules | None = None

    def __post_init__(self) -> None:
        self.steps = steps_among(self.labels)
        self.filter = Filter(self.procedure, self.search)
        self.classes = np.array([*map(self._class_of, self.labels)])
        """Each label's step, or the number of idle time."""
        self._to_classes = np.eye(len(self.steps) + 1)[self.classes]
        self._labelled = self._to_classes.any(axis=0)
        self._rarity = (self.procedure.shares + 1e-3) ** -self.settings.balance
        self.start = Track(self.filter.start, np.ones(len(self.steps) + 1), np.zeros(len(self.steps) + 1))

    def follow(self, evidence: Evidence | None, facts: Sequence[Segment], until: float) -> Track:
        """A clip from its start. ``facts`` replace the rows that they cover. Without rows, gaps are idle."""
        track = self.start
        for fact in [*(fact for fact in facts if fact.start < until), None]:
            start = fact.start if fact else until
            if start > track.time + TIME_TOLERANCE:
                track = (
                    self.then(track, evidence.between(track.time, start)) if evidence else self._idle(track)
                )
            if fact:
                track = self._told(track._replace(time=start), fact.action, min(fact.end, until))
        return track

    def then(self, track: Track, evidence: Evidence) -> Track:
        for later in self.tracks(track, evidence):
            track = later
        return track

    def tracks(self, track: Track, evidence: Evidence) -> Iterator[Track]:
        """The track after each of the rows that are read."""
        settings, ends = self.settings, evidence.ends
        ticks = np.floor(np.append(track.time, ends) / settings.tick + 1e-6)
        due = np.flatnonzero((np.diff(ticks) > 0) | (np.arange(len(ends)) == 0) & (track.time == 0))
        rows = evidence.scores[due, : len(self.labels)] @ self._to_classes * self._rarity
        rows = rows / rows.sum(axis=1, keepdims=True) + settings.least_chance
        sights = np.zeros(len(ends), int) if evidence.sights is None else evidence.sights
        comings = 0 * rows if evidence.coming is None else evidence.coming[due] @ self._to_classes
        for row, coming, end, instant, sight in zip(
            rows,
            comings,
            *(column[due].tolist() for column in (ends, evidence.instants, sights)),
            strict=True,
        ):
            change, seconds, links = max((track.instant + instant) / 2, 0), end - track.time, None
            if track.fact:
                change = track.time
            if sight < Sight.STILL:
                likelihoods = row ** min(settings.looks * seconds, 1) * self._labelled
                beam, links = self.filter.advance(track.beam, change, seconds, likelihoods)
            else:
                beam = self.filter.broken_off(track.beam, change)
            if sight == Sight.STILL and not track.time:
                instant = -math.inf  # if the next row moves, its step was there from the start
            unfamiliar = track.unfamiliar + seconds * (sight == Sight.UNFAMILIAR)
            present = row, coming * (sight < Sight.STILL), end, instant, sight, False
            track = self._settled(Track(beam, *present, track.run, track.alerts, unfamiliar, links))
            yield track

    def belief(self, track: Track, until: float) -> Belief:
        beam, size, procedure = track.beam, len(self.steps), self.procedure
        following, working = self.filter.following(beam).copy(), beam.working
        following[working, beam.steps[working]] = 0
        following = beam.weights @ (following / following.sum(axis=1, keepdims=True))

        steps, ages = beam.steps[:, None], (until - np.where(working, beam.since, beam.ended))[:, None]
        pause = (procedure.pausing * procedure.pauses.medians)[steps] * 2 * LEVELS
        waits = np.where(
            working[:, None],
            procedure.steps.left(steps.clip(max=size - 1), ages, LEVELS) + pause,
            procedure.pauses.left(steps, ages, LEVELS),
        )
        return Belief(
            np.bincount(beam.classes, beam.weights, size + 1),
            track.row,
            following,
            track.coming,
            beam.weights @ waits,
        )

    def calibrated(self, now: Array, row: Array, weights: Sequence[float]) -> Array:
        """What the filter has ruled out stays so."""
        return softmax(np.where(now > 0, calibration_terms(now, np.log(row)) @ weights, -np.inf))

    def situation(self, track: Track, until: float) -> Situation:
        settings, beam, size, belief = self.settings, track.beam, len(self.steps), self.belief(track, until)
        chances = self.calibrated(belief.now, belief.row, settings.now)
        current = int(chances.argmax())
        following = softmax(calibration_terms(belief.following, belief.coming) @ settings.following)
        state: State = "working" if current < size else "finished" if self._is_over(track) else "idle"
        if state == "idle" and track.sight == Sight.FOREIGN:
            state = "unknown"

        best = int(np.argmax((beam.classes == current) * (2 - beam.later_run + beam.weights)))
        last, since = int(beam.steps[best]), float(beam.since[best])
        past = (*beam.pasts[best], *[(last, since, float(beam.ended[best]))] * (last != current))
        waits = tuple(np.sort(belief.waits * settings.waits).round(3).tolist())
        following[current] = 0
        seen = int(track.row.argmax())
        return Situation(
            state,
            track.run,
            Now(self.steps[current], round(since, 3), round(float(chances[current]), 3))
            if current < size
            else None,
            tuple(
                Segment(self.steps[step], round(start, 3), round(end, 3))
                for step, start, end in past[-MOST_DONE:]
            ),
            likeliest(self.steps, following[:-1], waits) if state in ("working", "idle") else (),
            tuple(
                Alert(kind, self.steps[step], round(at, 3))
                for step, (kind, at) in sorted(track.alerts.items(), key=lambda alert: alert[1][1])
            ),
            Seen(self.steps[seen], round(float(track.row[seen] / track.row.sum()), 3))
            if track.sight < Sight.STILL and track.row is not self.start.row and seen < size
            else None,
        )

    def _class_of(self, action: str) -> int:
        return len(self.steps) if is_background(action) else self.steps.index(action)

    def _told(self, track: Track, action: str, end: float) -> Track:
        if (step := self._class_of(action)) == len(self.steps):
            return self._idle(track)._replace(time=end)
        beam = self.filter.told(track.beam, step, track.time, end)
        unseen = track._replace(row=self.start.row, coming=self.start.coming, sight=Sight.TASK, fact=True)
        return self._settled(unseen._replace(beam=beam, time=end, instant=end))

    def _idle(self, track: Track) -> Track:
        beam = self.filter.stopped(track.beam, track.time, PAUSE)
        return self._settled(track._replace(beam=beam, sight=Sight.TASK, fact=True))

    def _is_over(self, track: Track) -> bool:
        beam = track.beam
        if beam.working[beam.best]:
            return False
        resting = beam.weights * ~beam.working
        return bool(resting @ self.filter.following(beam)[:, -1] >= self.settings.over)

    def _settled(self, track: Track) -> Track:
        """A new run that is likely enough becomes a fact, and so does an alert."""
        beam, links = track.beam, track.links
        if beam.weights @ beam.later_run >= self.search.new_run:
            places = np.append(np.where(beam.later_run, beam.later_run.cumsum() - 1, -1), -1)
            links = links and links._replace(children=places[links.children])
            beam = beam.only(beam.later_run)
            beam.later_run[:] = False
            track = track._replace(beam=beam, run=track.run + 1, alerts={}, unfamiliar=0.0, links=links)
        if self.rules is None:
            return track
        alerts = self.rules.raised(track.alerts, beam, track.time, self._is_over(track), track.unfamiliar)
        return track._replace(alerts=alerts)

    def with_settings(self, **changes: Sequence[float]) -> "Tracker":
        return replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]


def steps_among(labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if not is_background(label))


def calibration_terms(chances: Array, row: Array) -> Array:
    """(..., classes, 3) the filter's log probability, the newest row's score, and 1 for the last class."""
    last = np.broadcast_to(np.eye(1, size := chances.shape[-1], size - 1)[0], chances.shape)
    return np.stack([np.log(chances + 0.03 / size), row, last], axis=-1)


def likeliest(actions: Sequence[str], chances: Array, waits: tuple[float, ...]) -> tuple[Next, ...]:
    best = np.argsort(-chances, kind="stable")[:MOST_NEXT].tolist()
    return tuple(
        Next(actions[i], round(float(chances[i]), 3), waits) for i in best if chances[i] >= LEAST_NEXT
    )
