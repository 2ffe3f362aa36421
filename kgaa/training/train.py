"""``kgaa train``: from a data set of timelines to a checkpoint."""

from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from kgaa.errors import DataError, OptionError
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.knowledge.graph import KnowledgeGraph, Node
from kgaa.models.decoding import Precedents
from kgaa.models.graph_search import GraphTensors
from kgaa.models.kg_futr import Dimensions, KgFutr
from kgaa.models.runtime import choose_device
from kgaa.pipeline.settings import StrPath, check_range, settings_from
from kgaa.storage.checkpoint import Checkpoint, holds_checkpoint, save_checkpoint
from kgaa.training.datasets import Timeline, hold_out, read_timelines
from kgaa.training.examples import ExampleMaker
from kgaa.training.fit import fit
from kgaa.types import Progress, Segment

DEFAULT_EPOCHS = 40
MAX_QUERIES = 40

_ABOUT = {
    "labels": "Trained on timelines alone. It reads the steps given with --observed, not the picture.",
    "sightings": "Trained on timelines with simulated sightings. Accuracy on raw video is not measured.",
}
_EXAMPLES_PER_VIDEO = 32
_EXAMPLES_PER_EPOCH = 4096


def train(
    dataset: StrPath,
    out: StrPath,
    *,
    fps: float | None = None,
    split: int | None = None,
    input: str = "labels",
    graph: GraphSource = None,
    knowledge: bool = True,
    epochs: int = DEFAULT_EPOCHS,
    seed: int = 0,
    about: str | None = None,
    force: bool = False,
    device: str | None = None,
    progress: Progress | None = None,
) -> Checkpoint:
    """Train KG-FUTR on an MS-TCN folder's timelines and write it to the folder ``out``.

    With ``input="labels"`` the model reads the steps done so far. With ``"sightings"`` it also learns to
    read detections and class scores, which are simulated from the graph. ``about`` is the sentence that
    each of its forecasts will carry.
    """
    check_range("fps", fps)
    check_range("epochs", epochs, least=1)
    check_range("seed", seed, 2**32, least=0)
    if input not in _ABOUT:
        raise OptionError(f"unknown input {input!r}; use one of {', '.join(_ABOUT)}")
    if holds_checkpoint(Path(out)) and not force:
        raise OptionError(
            f"{out}: it already holds a model; choose another --out, or replace it with --force"
        )
    settings = settings_from(device=device, progress=progress)
    device = choose_device(settings.device)
    timelines, graph = _in_graph(
        read_timelines(Path(dataset), fps, split), load_graph(graph), input == "labels"
    )
    Path(out).mkdir(parents=True, exist_ok=True)  # a bad --out should fail before the work, not after

    labels = tuple(sorted({segment.action for timeline in timelines for segment in timeline.segments}))
    queries = int(np.quantile([len(timeline.segments) for timeline in timelines], 0.98, method="higher"))
    size = Dimensions(len(graph), len(labels), len(graph), min(queries, MAX_QUERIES), knowledge)
    maker = ExampleMaker(labels, graph, size, sightings=input == "sightings")
    # Separate streams, so that the validation examples do not depend on how long training runs.
    splitting, validating, training = np.random.default_rng(seed).spawn(3)
    fitted, held = hold_out(timelines, splitting)
    count = min(_EXAMPLES_PER_EPOCH, _EXAMPLES_PER_VIDEO * len(fitted))

    with torch.random.fork_rng(devices=[] if device == "cpu" else [torch.device(device)]):
        torch.manual_seed(seed)
        model = KgFutr(size)
        epoch, scores = fit(
            model.to(device),
            GraphTensors.of(graph, graph, device),
            lambda: maker.draw(fitted, count, training),
            maker.draw(held, count // 2, validating),
            epochs,
            training,
            settings.progress,
        )

    orders = ([labels.index(segment.action) for segment in timeline.segments] for timeline in fitted)
    record = {"fps": fps, "split": split, "seed": seed, "epochs": epochs, "best_epoch": epoch}
    record_of_data = {"videos": len(fitted), "validation_videos": len(held), "validation_losses": scores}
    checkpoint = Checkpoint(
        tensors={name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()},
        precedents=Precedents.of(orders, len(labels))._asdict(),
        dimensions=asdict(size),
        labels=labels,
        graph=graph,
        input=input,
        recipes={},
        about=about or _ABOUT[input],
        training=record | record_of_data,
    )
    save_checkpoint(checkpoint, Path(out))
    return checkpoint


def _in_graph(
    timelines: list[Timeline], graph: KnowledgeGraph, may_add: bool
) -> tuple[list[Timeline], KnowledgeGraph]:
    """The timelines in the graph's names for their actions, and the graph with any that it lacked."""
    names, added = {}, []
    for label, file in {s.action: timeline.file for timeline in timelines for s in timeline.segments}.items():
        position = graph.find(label)
        node = Node(label, "action") if position is None else graph.nodes[position]
        if node.kind != "action":
            raise DataError(
                f"{file}: {label!r} is an {node.kind} in the graph, not an action; give another --graph"
            )
        if position is None and not may_add:
            raise DataError(
                f"{file}: the graph has no action {label!r}, so its objects are unknown; add it with --graph"
            )
        added += [node] * (position is None)
        names[label] = node.name

    def renamed(timeline: Timeline) -> Timeline:
        runs = ((name, list(run)) for name, run in groupby(timeline.segments, lambda s: names[s.action]))
        return replace(
            timeline, segments=tuple(Segment(name, run[0].start, run[-1].end) for name, run in runs)
        )

    return [renamed(timeline) for timeline in timelines], KnowledgeGraph((*graph.nodes, *added))
