"""Simulated evidence: what a detector, I3D and a user might report of a timeline that has no video.

Every rate here is a judgement, not a measurement. They are wide on purpose, so that the model copes with
good and bad detectors alike.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.names import is_background
from kgaa.models.evidence import Evidence
from kgaa.models.recognisers import PRETRAINED_WEIGHT
from kgaa.pipeline.backbones.architectures.i3d import IMAGENET_CLASSES, KINETICS_CLASSES
from kgaa.pipeline.backbones.i3d import WINDOW, TrailingWindows
from kgaa.pipeline.rows import SECOND
from kgaa.training.augment.corruption import state_steps
from kgaa.training.data import OBJECT_RECOGNISER, SCHEDULE
from kgaa.types import Array, Segment

_COCO_CLASSES = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]

ALTERNATIVE_PRESENT = 0.35
"""An action lists the tools and objects that can serve. One of each is there; the others at this rate."""
CLUTTER = {"fitting": 0.2, "tool": 0.12, "other": 0.02}
"""How often a thing that the dish does not use is in view: fittings are the tools that no action uses."""
COCO_ONLY = 0.5
FALSE_ALARM = 0.02
STATES_OBJECTS = 0.3
STATES_STEPS = 0.25
UNRELATED_CLIP = 0.4
"""When the user states things, how often the picture shows none of them."""


class SimulatedClip(NamedTuple):
    """It was drawn for one instant."""

    rows: Evidence
    objects: Evidence

    def recognised(self, until: float) -> Evidence:
        return self.rows

    def detected(self, until: float) -> Evidence:
        return self.objects


class Simulator:
    def __init__(self, graph: KnowledgeGraph) -> None:
        self._graph = graph
        self._names = np.array(graph.names)
        self._objects = self._mask([node.name for node in graph.of_kind("object")])
        self._coco = self._mask(_COCO_CLASSES) & self._objects
        self._backbones = [
            np.flatnonzero(self._mask(classes)) for classes in (KINETICS_CLASSES, IMAGENET_CLASSES)
        ]
        actions = graph.of_kind("action")
        self._handled = {node.name: self._mask([node.name, *node.tools, *node.objects]) for node in actions}
        tools = self._mask([name for node in graph.of_kind("affordance") for name in node.tools])
        fittings = tools & ~self._mask([name for node in actions for name in node.tools + node.objects])
        self._clutter = self._objects * np.select(
            [fittings, tools | self._coco], [CLUTTER["fitting"], CLUTTER["tool"]], CLUTTER["other"]
        )

    def _mask(self, names: Sequence[str]) -> Array:
        mask = np.zeros(len(self._graph), bool)
        mask[[at for name in names if (at := self._graph.find(name)) is not None]] = True
        return mask

    def __call__(
        self, segments: Sequence[Segment], until: float, rng: np.random.Generator
    ) -> tuple[SimulatedClip, list[str], list[Segment]]:
        """The clip, and the stated objects and steps. The dish's objects lie about from the start."""
        dish = self._dish(segments, rng)
        objects = self._stated(dish, rng) if rng.random() < STATES_OBJECTS else []
        steps = state_steps(segments, until, rng) if rng.random() < STATES_STEPS else []
        shown = dish & (not (objects or steps) or rng.random() > UNRELATED_CLIP)
        clutter = rng.random(len(dish)) < self._clutter * rng.uniform(0, 2)
        lying = (shown & (rng.random(len(dish)) < rng.uniform(0.2, 1))) | clutter

        def in_hand(times: Array) -> Array:
            """(times, nodes) the action under way at each time, and what it uses."""
            current = np.searchsorted([segment.end for segment in segments[:-1]], times, "right")
            return np.stack([self._handled[segment.action] for segment in segments])[current] & shown

        ends, inspected = TrailingWindows().ends(until) / SECOND, SCHEDULE.before(until)
        rows = self._classify(ends, in_hand(ends - 1e-3), lying, rng)
        scores = self._detect(in_hand(inspected), lying, rng)
        detected = OBJECT_RECOGNISER.evidence(self._graph.names, scores, inspected, until)
        return SimulatedClip(rows, detected), objects, steps

    def _dish(self, segments: Sequence[Segment], rng: np.random.Generator) -> Array:
        """The timeline's actions and the things that they use, favouring those that several can use."""
        actions = list(
            dict.fromkeys(segment.action for segment in segments if not is_background(segment.action))
        )
        nodes = [self._graph.nodes[self._graph.index(action)] for action in actions]
        uses = Counter(name for node in nodes for name in node.tools + node.objects)
        main = [
            max(options, key=lambda name: uses[name] + rng.random())
            for node in nodes
            for options in (node.tools, node.objects)
            if options
        ]
        others = [name for name, count in uses.items() if rng.random() > (1 - ALTERNATIVE_PRESENT) ** count]
        return self._mask([*actions, *main, *others])

    def _stated(self, dish: Array, rng: np.random.Generator) -> list[str]:
        things = rng.permutation(np.flatnonzero(dish & self._objects))[: rng.integers(1, 7)]
        extras = np.flatnonzero(rng.random(len(dish)) < 0.1 * self._clutter)
        return list(self._names[np.union1d(things, extras)].tolist())

    def _detect(self, in_hand: Array, lying: Array, rng: np.random.Generator) -> Array:
        """(frames, nodes) a detector's scores."""
        coco_only = rng.random() < COCO_ONLY
        knows = self._coco if coco_only else self._objects & (rng.random(len(lying)) < rng.uniform(0.6, 1))
        recall = rng.uniform(0.4, 0.95)
        chance = np.select([in_hand, lying], [recall, recall * rng.uniform(0.4, 1, len(lying))], FALSE_ALARM)
        frames, nodes = np.nonzero((rng.random(chance.shape) < chance) & knows)
        usual = (
            rng.uniform(0.55, 1, len(lying))
            if coco_only
            else rng.uniform(0.3, rng.uniform(0.5, 1), len(lying))
        )
        scores = np.zeros(chance.shape, np.float32)
        scores[frames, nodes] = (usual[nodes] + rng.normal(0, 0.08, len(nodes))).clip(0.1, 1)
        return scores

    def _classify(self, ends: Array, in_hand: Array, lying: Array, rng: np.random.Generator) -> Evidence:
        """Class scores of a backbone that knows Kinetics' actions or ImageNet's objects, often barely."""
        nodes = self._backbones[rng.integers(2)]
        mistaken = rng.random(len(nodes)) < 0.1
        weight = (in_hand[:, nodes] + 0.3 * lying[nodes] + 0.5 * mistaken) * rng.exponential(1, len(nodes))
        weight *= rng.exponential(rng.choice([0.01, 0.1, 1.0]), weight.shape)
        scores = weight / (1 + weight.sum(axis=1, keepdims=True))
        names, instants = tuple(self._names[nodes].tolist()), (ends - WINDOW / 2).clip(ends / 2)
        return Evidence.of_rows(names, ends, instants, scores.astype(np.float32), weight=PRETRAINED_WEIGHT)
