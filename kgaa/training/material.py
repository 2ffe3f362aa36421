"""Gathers what a model learns from besides the timelines: its graph, features and objects."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kgaa.knowledge.drafting import unlinked
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.foreign import FROM_VIDEO, may_be_public
from kgaa.pipeline.settings import Settings
from kgaa.pipeline.sources import Sources
from kgaa.training.data.dataset import Timeline, labels_of
from kgaa.training.data.footage import Footage
from kgaa.training.first_pass import FirstPass, train_first_pass
from kgaa.training.graphs import graph_for
from kgaa.training.plan import Plan
from kgaa.types import Detections, Features, Recipe

log = logging.getLogger("kgaa")


@dataclass(frozen=True)
class Material:
    """What the training videos offer besides their timelines."""

    input: str
    labels: tuple[str, ...]
    graph: KnowledgeGraph
    first_pass: FirstPass | None = None
    features_of: Callable[[Timeline, float], Features] | None = None
    detections: Mapping[str, Detections] = field(default_factory=dict)
    recipes: dict[str, Recipe] = field(default_factory=dict)


def input_of(timelines: list[Timeline], plan: Plan) -> str:
    return plan.input or ("features" if any(t.video or t.features for t in timelines) else "labels")


def gather(timelines: list[Timeline], fps: float, plan: Plan, settings: Settings) -> Material:
    """Check the data, run the stages that are missing, and train the first pass."""
    labels, kind = labels_of(timelines), input_of(timelines, plan)
    if plan.knowledge or kind == "sightings":
        graph = graph_for(timelines, plan.graph, simulated=kind == "sightings")
    else:
        graph = KnowledgeGraph(unlinked(labels))
    if kind != "features":
        return Material(kind, labels, graph)

    footage = Footage(Sources(settings, graph, {}, rate=plan.rate, fps=fps), settings.cache, fps)
    objects = any(timeline.video for timeline in timelines) and bool(graph.of_kind("object"))
    footage.check(timelines, objects)
    recipes = footage.sources.recipes
    if timelines[0].features and FROM_VIDEO not in recipes and may_be_public(recipes["features"]):
        log.info(
            "If these are the public I3D features, --backbone i3d-inception-two-stream makes a model that "
            "also reads raw video, and --backbone i3d-inception one that needs no optical flow."
        )
    first_pass = train_first_pass(timelines, footage.features, labels, graph, settings.progress)
    log.info(
        "The first pass recognises %.0f %% of the rows of videos that it has not seen.",
        100 * first_pass.accuracy,
    )
    detections = {}
    for timeline in timelines if objects else ():
        detections[timeline.name] = footage.detections(timeline)
        settings.progress("objects", len(detections), len(timelines))
    return Material(kind, labels, graph, first_pass, footage.features, detections, recipes)
