"""The graph that a model is trained with."""

import logging
from collections.abc import Sequence
from pathlib import Path

from kgaa.datasets.annotated import annotation_files
from kgaa.datasets.dataset import Timeline, labels_of
from kgaa.datasets.layouts import open_dataset
from kgaa.errors import DataError
from kgaa.knowledge.drafting import draft, unlinked
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.names import is_background
from kgaa.knowledge.parsing import MAX_NODES
from kgaa.settings import Settings
from kgaa.types import StrPath

log = logging.getLogger("kgaa")

MAX_ACTIONS = 1000


def draft_graph(dataset: StrPath, fps: float | None, settings: Settings) -> KnowledgeGraph:
    if fps is None and not annotation_files(Path(dataset)):
        fps = 15.0  # in files with a label for each frame, any rate gives the same labels
    data = open_dataset(Path(dataset), fps, settings.cache)
    timelines = data.timelines or [t for split in data.splits.values() for t in split.train]
    return graph_for(timelines, None, simulated=False)


def graph_for(timelines: Sequence[Timeline], source: GraphSource, simulated: bool) -> KnowledgeGraph:
    """A graph with a node of its own for each of the timelines' actions."""
    labels, files = labels_of(timelines), {s.action: t.file for t in reversed(timelines) for s in t.segments}
    if len(labels) > MAX_ACTIONS:
        raise DataError(
            f"{timelines[0].file}: {len(labels)} actions is over the limit of {MAX_ACTIONS}; merge some"
        )
    if source is None and not simulated:
        drafted = draft(labels)
        return drafted if len(drafted) <= MAX_NODES else KnowledgeGraph(unlinked(labels))
    graph, missing = load_graph(source), []
    owners: dict[int, str] = {}
    for label in labels:
        position = graph.find(label)
        if position is None and simulated and not is_background(label):
            raise DataError(
                f"{files[label]}: the graph has no action {label!r}, so its objects are unknown; "
                "add it with --graph"
            )
        if position is None:
            missing.append(label)
        elif (kind := graph.nodes[position].kind) != "action":
            raise DataError(f"{files[label]}: {label!r} is an {kind} in the graph, not an action; rename one")
        elif owners.setdefault(position, label) != label:
            raise DataError(
                f"{files[label]}: {label!r} and {owners[position]!r} are one action in the graph; rename one"
            )
    if unknown := [label for label in missing if not is_background(label)]:
        log.warning(
            "The graph lacks %s (%s), which will be linked to nothing.", ", ".join(unknown), files[unknown[0]]
        )
    return KnowledgeGraph((*graph.nodes, *unlinked(missing)))
