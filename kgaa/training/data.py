"""Gathers what a model learns from besides the timelines: its graph, features and objects."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from kgaa.datasets.dataset import Timeline, labels_of
from kgaa.datasets.footage import Footage
from kgaa.knowledge.drafting import unlinked
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.recognisers import ObjectRecogniser
from kgaa.pipeline.backbones import kind_named
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.detectors.detector import THRESHOLDS
from kgaa.pipeline.feature_files import FOREIGN, FROM_VIDEO, may_be_public
from kgaa.pipeline.schedules import Schedule
from kgaa.pipeline.sources import Sources
from kgaa.settings import Settings
from kgaa.training.graphs import graph_for
from kgaa.training.inputs import Input, input_for
from kgaa.training.plan import Plan
from kgaa.training.recogniser import FittedRecogniser, fit_recogniser
from kgaa.types import Detections, Features, Recipe

log = logging.getLogger("kgaa")

SCHEDULE, OBJECT_RECOGNISER = Schedule(), ObjectRecogniser()
"""Those that a new model is trained with, and pins."""


@dataclass(frozen=True)
class TrainingData:
    """What the training videos offer besides their timelines."""

    input: Input
    labels: tuple[str, ...]
    graph: KnowledgeGraph
    fitted: FittedRecogniser | None = None
    features_of: Callable[[Timeline, float], Features] | None = None
    detections: Mapping[str, Detections] = field(default_factory=dict)
    recipes: dict[str, Recipe] = field(default_factory=dict)

    @property
    def width(self) -> int | None:
        """That of the features, if there are any."""
        return len(self.fitted.recogniser.space.mean) if self.fitted else None

    @property
    def detection(self) -> dict[str, Any] | None:
        """How the model looks for objects, as its checkpoint holds it."""
        settings = {
            "schedule": asdict(SCHEDULE),
            "thresholds": THRESHOLDS,
            "recogniser": asdict(OBJECT_RECOGNISER),
        }
        return settings if self.detections or self.input.simulated else None


def gather(timelines: list[Timeline], fps: float, plan: Plan, settings: Settings) -> TrainingData:
    """Check the data, run the stages that are missing, and train the recogniser."""
    labels, kind = labels_of(timelines), input_for(plan.input, timelines)
    if plan.knowledge or kind.simulated:
        graph = graph_for(timelines, plan.graph, simulated=kind.simulated)
    else:
        graph = KnowledgeGraph(unlinked(labels))
    if not kind.recorded:
        return TrainingData(kind, labels, graph)

    footage = Footage(Sources(settings, graph, {}, rate=plan.rate, fps=fps, schedule=SCHEDULE), fps)
    objects = any(timeline.video for timeline in timelines) and bool(graph.of_kind("object"))
    footage.check(timelines, objects)
    recipes = footage.sources.recipes
    if timelines[0].features and FROM_VIDEO not in recipes and may_be_public(recipes["features"]):
        log.info(
            "If these are the public I3D features, --backbone i3d-inception-two-stream makes a model that "
            "also reads raw video, and --backbone i3d-inception one that needs no optical flow."
        )

    def backbone() -> type[Backbone]:
        name = recipes.get(FROM_VIDEO, recipes["features"]).model
        return Backbone if name == FOREIGN else kind_named(name)

    fitted = fit_recogniser(timelines, footage.features, labels, backbone, settings.progress)
    detections = {}
    for timeline in timelines if objects else ():
        detections[timeline.name] = footage.detections(timeline)
        settings.progress("objects", len(detections), len(timelines))
    return TrainingData(kind, labels, graph, fitted, footage.features, detections, recipes)
