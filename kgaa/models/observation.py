"""From a clip to the model's input. Training, evaluation, files and streams all go through ``observe``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.evidence import Clip, Evidence, overlaps, positions_in, to_nodes
from kgaa.models.tracker import Track
from kgaa.types import Array, Segment, Situation, mean_where_found


@dataclass(frozen=True, eq=False)
class Observation:
    """What the network reads at one instant, and the evidence that this was pooled from."""

    times: Array
    """(windows,) the end of each, on the run's clock. The last is the instant itself."""
    values: Array
    """(windows, D) what the encoder reads."""
    seeds: Array
    """(nodes,) the score of each node that starts the graph search, and 0 for the others."""
    objects: tuple[str, ...] = ()
    """Those that were stated, then those that frames agree on."""
    recognised: Evidence | None = None
    detected: Evidence | None = None
    stated: Evidence | None = None
    now: float = 0.0
    """The instant, on the clip's clock."""
    past: Sequence[Segment] = ()
    """The tracked steps of this run."""
    situation: Situation = field(default_factory=Situation)
    track: Track | None = None

    @property
    def origin(self) -> float:
        """When the run would have begun, had it had no long pause."""
        return self.now - float(self.times[-1])


@dataclass(frozen=True)
class ObserverSettings:
    windows: int = 8
    newest_share: float = 0.01
    """Windows narrow geometrically, down to this share of the clip, so that a few hold any length."""
    rate: float | None = None
    """If set, windows are equal and this many fall in a second, up to ``windows``, as FUTR was published."""
    reads_features: bool = False
    """Whether a window holds the newest row of features itself, and not the evidence."""
    sure_score: float = 0.5
    sure_seconds: float = 1.0
    """An action seeds the search once it has been recognised above ``sure_score`` for this long."""
    seed_seconds: float = 2.0
    """The time constant with which its seed then grows."""
    memory: float = 1800.0
    """The seconds of evidence that are kept, so that a stream's cost does not grow."""
    tracked: float = 0.0
    """The share of the tracked steps in what the network reads. The rest is the recogniser's scores."""
    longest_pause: float | None = None
    """If set, the network reads only this run, with longer pauses cut to this."""


class Observer:
    """Pools evidence into windows, with one score for each node that the model was trained with.

    The actions come first. ``graph`` may differ from ``trained``, the model's own: nodes are matched by name
    and alias, and a node that is new acts through the graph search alone.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        trained: KnowledgeGraph,
        labels: Sequence[str],
        settings: ObserverSettings,
    ) -> None:
        self.settings, self._graph = settings, graph
        classes = {trained.index(label) for label in labels}
        names = [*labels, *(name for at, name in enumerate(trained.names) if at not in classes)]
        self._columns = np.array(positions_in(graph, names))
        self._actions = np.array([node.kind == "action" for node in graph.nodes])
        self._shares = 1 - np.append(np.geomspace(1, settings.newest_share, settings.windows), 0)
        self._to_nodes = lru_cache(maxsize=8)(partial(to_nodes, graph=graph))

    def observe(
        self,
        clip: Clip,
        until: float,
        objects: Sequence[str] = (),
        steps: Sequence[Segment] = (),
        past: Sequence[Segment] = (),
        run: int = 1,
    ) -> Observation:
        """The clip at ``until``, with what is stated, and the tracked ``past`` of this ``run``.

        Later steps are ignored.
        """
        (recognised, detected), stated, settings = self.recent(clip, until), None, self.settings
        knots = self._clock(past, run, until)
        edges = self._edges(float(knots[1][-1]))
        table = np.zeros((len(edges) - 1, len(self._graph) + 1), np.float32)  # with a column for absent nodes
        values, seeds = table[:, :-1], np.zeros(len(self._graph), np.float32)

        def timed(evidence: Evidence) -> Evidence:
            return replace(
                evidence, starts=np.interp(evidence.starts, *knots), ends=np.interp(evidence.ends, *knots)
            )

        if recognised:
            shown = timed(replace(recognised, scores=recognised.shown))
            if not settings.reads_features:
                values += self._pooled(shown, edges)
            seeds += self._sure_actions(shown)
        if past and settings.tracked:
            covered = self._pooled(timed(Evidence.of_steps(past, until)), edges)
            scored = (values @ self._actions)[
                :, None
            ]  # rows that are forgotten leave all to the tracked steps
            values *= 1 - settings.tracked * covered.sum(axis=1, keepdims=True)
            values += covered * (1 - (1 - settings.tracked) * scored)
        if detected and detected.nodes:
            np.maximum(values, self._pooled(timed(detected), edges), out=values)
            seeds += detected.weight * mean_where_found(detected.scores) @ self._to_nodes(detected.nodes)
        for name in objects:
            values[:, self._graph.index(name)] = seeds[self._graph.index(name)] = 1
        if steps:
            covered = self._pooled(timed(stated := Evidence.of_steps(steps, until)), edges)
            values *= 1 - covered.sum(axis=1, keepdims=True).clip(max=1) * self._actions  # facts beat guesses
            values += covered
            seeds[
                [
                    self._graph.index(n)
                    for n, end in zip(stated.nodes, stated.ends, strict=True)
                    if end > knots[0][0]
                ]
            ] = 1

        read = table[:, self._columns]
        if recognised and recognised.rows is not None and settings.reads_features:
            newest = (np.searchsorted(shown.ends, edges[1:] + 1e-6) - 1).clip(0)
            read = np.asarray(recognised.rows[newest], np.float32)
        known = tuple(dict.fromkeys([*objects, *(detected.nodes if detected else ())]))
        return Observation(edges[1:], read, seeds, known, recognised, detected, stated, until, past)

    def recent(self, clip: Clip, until: float) -> tuple[Evidence | None, Evidence | None]:
        """What is remembered of the clip's rows, and of its detections."""
        recognised = clip.recognised(until)
        return recognised and self.kept(recognised, until).held_until(until), clip.detected(until)

    def kept(self, rows: Evidence, until: float) -> Evidence:
        return rows.between(until - self.settings.memory, np.inf) if until > self.settings.memory else rows

    def without(self, observation: Observation, name: str) -> Observation:
        """What the network would read, had nothing shown or stated this object."""
        node, values = self._graph.index(name), observation.values
        return replace(
            observation,
            values=values if self.settings.reads_features else values * (self._columns != node),
            seeds=observation.seeds * (np.arange(len(self._graph)) != node),
        )

    def _clock(self, past: Sequence[Segment], run: int, until: float) -> tuple[Array, Array]:
        """Rising times of the clip, and the run's time at each. The run's stands still in what is cut."""
        longest, memory = self.settings.longest_pause, self.settings.memory
        if longest is None:
            return np.array([max(until - memory, 0), until]), np.array([0, min(until, memory)])
        begins = past[0].start if past and run > 1 else 0.0
        starts = np.array([begins, *(step.end for step in past)])
        ends = np.array([*(step.start for step in past), until])
        cut = (ends - starts - longest).clip(0)
        times = np.append(np.column_stack([starts, starts + cut]), until)
        clock = times - begins - np.append(0, np.repeat(cut.cumsum(), 2))
        return times, (clock - max(clock[-1] - memory, 0)).clip(0)

    def _edges(self, until: float) -> Array:
        if self.settings.rate is None:
            return until * self._shares
        return np.linspace(0, until, 1 + min(math.ceil(until * self.settings.rate), self.settings.windows))

    def _pooled(self, evidence: Evidence, edges: Array) -> Array:
        """(windows, nodes) the mean over each window."""
        means = overlaps(edges, evidence.starts, evidence.ends) @ evidence.scores
        return evidence.weight * means @ self._to_nodes(evidence.nodes)

    def _sure_actions(self, evidence: Evidence) -> Array:
        settings, scores = self.settings, evidence.scores @ self._to_nodes(evidence.nodes)
        seconds = (evidence.ends - evidence.starts) @ (scores > settings.sure_score) * self._actions
        # Whole rows often add up to just this long, and rounding must not decide.
        enough = seconds >= min(settings.sure_seconds, evidence.ends[-1] / 2) - 1e-5
        return evidence.weight * -np.expm1(-seconds / settings.seed_seconds) * enough
