"""``kgaa train``: from a data set to a checkpoint."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kgaa.errors import OptionError
from kgaa.knowledge.drafting import unlinked
from kgaa.knowledge.files import GraphSource
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.graph_search import GraphTensors
from kgaa.models.kg_futr import Dimensions, KgFutr
from kgaa.models.runtime import choose_device
from kgaa.pipeline.predictor import Predictor
from kgaa.pipeline.settings import Options, Settings, StrPath, check_range, settings_from
from kgaa.pipeline.sources import Sources
from kgaa.storage.checkpoint import Checkpoint, holds_checkpoint, load_checkpoint, save_checkpoint
from kgaa.storage.files import key_of
from kgaa.training.calibration import calibrate, decoder_of
from kgaa.training.data.dataset import Dataset, Timeline, groups_of, hold_out, labels_of
from kgaa.training.data.footage import Footage
from kgaa.training.data.layouts import open_dataset, split_of
from kgaa.training.examples import ExampleMaker
from kgaa.training.first_pass import train_first_pass
from kgaa.training.fit import Trainer, arrays_of
from kgaa.training.graphs import graph_for
from kgaa.training.presets import PRESETS, Preset, preset_for
from kgaa.training.witnesses import Material

log = logging.getLogger("kgaa")

STATE_FILE = "unfinished.safetensors"

_ABOUT = {
    "features": "Trained on the features of {videos} labelled videos. It knows their {actions} actions and no others.",
    "labels": "Trained on timelines alone. It reads the steps given with --observed, not the picture.",
    "noisy-labels": "Trained on timelines with simulated mistakes. It reads a recogniser's steps, given with --observed.",
    "sightings": "Trained on timelines with simulated sightings. Accuracy on raw video is not measured.",
}


@dataclass(frozen=True)
class Plan:
    """What to train: the options of ``kgaa train`` that shape the model."""

    input: str | None = None
    preset: str = "default"
    graph: GraphSource = None
    knowledge: bool = True
    epochs: int | None = None
    width: int | None = None
    train_videos: int | None = None
    rate: float | None = None
    seed: int = 0
    about: str | None = None

    def __post_init__(self) -> None:
        check_range("epochs", self.epochs, least=1)
        check_range("width", self.width, 4096, least=8)
        check_range("train-videos", self.train_videos, least=2)
        check_range("seed", self.seed, 2**32, least=0)
        for name, value, known in (("input", self.input, _ABOUT), ("preset", self.preset, PRESETS)):
            if value is not None and value not in known:
                raise OptionError(f"unknown {name} {value!r}; use one of {', '.join(known)}")
        if not self.knowledge and (self.graph is not None or self.preset == "graph-only"):
            raise OptionError("--no-knowledge uses no graph; leave out that option, or the graph")


def plan_and_settings(options: dict[str, Any]) -> tuple[Plan, Settings]:
    shared = {name: value for name, value in options.items() if name in Options.__annotations__}
    return Plan(**{k: v for k, v in options.items() if k not in shared and v is not None}), settings_from(
        **shared
    )


def train(
    dataset: StrPath,
    out: StrPath,
    *,
    fps: float | None = None,
    split: int | None = None,
    force: bool = False,
    **options: Any,
) -> Checkpoint:
    """Train KG-FUTR and write it to the folder ``out``. After a kill, the same call goes on where it stopped.

    ``options`` are the fields of ``Plan`` and the shared options, such as ``cache`` and ``device``.
    """
    plan, settings = plan_and_settings(options)
    if holds_checkpoint(Path(out)) and not force:
        raise OptionError(
            f"{out}: it already holds a model; choose another --out, or replace it with --force"
        )
    return train_split(
        open_dataset(Path(dataset), fps, settings.cache), split, Path(out), plan, settings, force
    )


def train_split(
    dataset: Dataset, split: int | None, out: Path, plan: Plan, settings: Settings, force: bool = False
) -> Checkpoint:
    """A model in ``out`` that was trained just so is kept. Another is replaced only with ``force``."""
    device = choose_device(settings.device)
    choosing, splitting, validating, decoding = np.random.default_rng(plan.seed).spawn(4)
    timelines = split_of(dataset, split).train
    if plan.train_videos:
        timelines = [timelines[i] for i in sorted(choosing.permutation(len(timelines))[: plan.train_videos])]
    fitted, held = hold_out(timelines, splitting)
    out.mkdir(parents=True, exist_ok=True)  # a bad --out should fail before the work, not after

    with torch.random.fork_rng(devices=[] if device == "cpu" else [torch.device(device)]):
        torch.manual_seed(plan.seed)
        material, footage = _gather(timelines, dataset.fps, plan, settings)
        recipes, labels, graph = footage.sources.recipes, material.labels, material.graph
        rate = recipes["features"].rate if recipes else None
        preset = preset_for(plan.preset, timelines, rate, plan.epochs, plan.width)
        size = _dimensions(material, preset, plan.knowledge)
        record = {
            "preset": plan.preset,
            "fps": dataset.fps,
            "split": split,
            "seed": plan.seed,
            "epochs": preset.epochs,
        }
        trained_on = [[t.name, [asdict(segment) for segment in t.segments]] for t in timelines]
        learnt = material.first_pass and material.first_pass.recogniser.bias.round(3).tolist()
        key = key_of(
            record,
            asdict(preset),
            asdict(size),
            material.input,
            graph.to_list(),
            trained_on,
            learnt,
            str(recipes),
        )
        if holds_checkpoint(out) and not force:
            if (existing := load_checkpoint(out)).training.get("key") == key:
                return existing
            raise OptionError(
                f"{out}: it holds a model of other data or options; choose another --out, or use --force"
            )

        fitting, whole = (ExampleMaker(some, material, size, preset) for some in (fitted, timelines))
        validation = ExampleMaker(held, material, size, preset).validation(validating)
        tensors = GraphTensors.of(graph, graph, labels, device)
        trainer = Trainer(
            KgFutr(size).to(device), tensors, preset, plan.seed, out / STATE_FILE, key, settings.progress
        )
        trainer.pick_epoch(fitting, validation)

        def parts(network: KgFutr, maker: ExampleMaker) -> dict[str, Any]:
            decoder = decoder_of(maker.variations, not preset.cuts, decoding)
            first_pass = (
                {"recogniser": material.first_pass.recogniser._asdict()} if material.first_pass else {}
            )
            precedents = {"follows": decoder.follows, "later": decoder.later, "usual": decoder.usual}
            return {"network": arrays_of(network.state_dict()), "decoder": precedents, **first_pass}

        about = plan.about or _ABOUT[material.input].format(videos=len(timelines), actions=len(labels))
        best = Checkpoint(
            parts(trainer.best, fitting),
            {"balance": 0.0},
            asdict(size),
            labels,
            graph,
            material.input,
            recipes,
            about,
            {},
        )
        calibrated = calibrate(
            Predictor(best), validation, len(groups_of(timelines)) * len(held) / len(timelines)
        )
        final = parts(trainer.refit(whole), whole)

    record |= {
        "key": key,
        "best_epoch": trainer.record["best_epoch"],
        "validation_losses": trainer.record["losses"],
        "first_pass_accuracy": material.first_pass and round(material.first_pass.accuracy, 4),
        "videos": len(timelines),
        "validation_videos": len(held),
        "video_keys": " ".join(timeline.key for timeline in timelines),
    }
    checkpoint = replace(best, tensors=final, decoding=calibrated, training=record)
    save_checkpoint(checkpoint, out)
    (out / STATE_FILE).unlink(missing_ok=True)
    return checkpoint


def _gather(
    timelines: list[Timeline], fps: float, plan: Plan, settings: Settings
) -> tuple[Material, Footage]:
    """Check the data, run the stages that are missing, and train the first pass."""
    labels, filmed = labels_of(timelines), any(timeline.video for timeline in timelines)
    kind = plan.input or ("features" if filmed or any(t.features for t in timelines) else "labels")
    if plan.knowledge or kind == "sightings":
        graph = graph_for(timelines, plan.graph, simulated=kind == "sightings")
    else:
        graph = KnowledgeGraph(unlinked(labels))
    footage = Footage(Sources(settings, graph, {}, rate=plan.rate), settings.cache, fps)
    if kind != "features":
        return Material(kind, labels, graph), footage

    objects = filmed and bool(graph.of_kind("object"))
    footage.check(timelines, objects)
    first_pass = train_first_pass(timelines, footage.features, labels, graph, settings.progress)
    log.info(
        "The first pass recognises %.0f %% of the rows of videos that it has not seen.",
        100 * first_pass.accuracy,
    )
    detections = {}
    for timeline in timelines if objects else ():
        detections[timeline.name] = footage.detections(timeline)
        settings.progress("objects", len(detections), len(timelines))
    return Material(kind, labels, graph, first_pass, footage.features, detections), footage


def _dimensions(material: Material, preset: Preset, knowledge: bool) -> Dimensions:
    nodes = len(material.graph)
    reads_values = material.first_pass is not None and "rate" in preset.dimensions
    inputs = len(material.first_pass.recogniser.weight) if material.first_pass and reads_values else nodes
    return Dimensions(inputs, len(material.labels), nodes, knowledge=knowledge, **preset.dimensions)
