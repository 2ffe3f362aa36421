"""``kgaa train``: from a data set to a checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kgaa.errors import DataError, OptionError
from kgaa.models.graph_search import GraphTensors
from kgaa.models.kg_futr import Dimensions, KgFutr
from kgaa.models.runtime import choose_device
from kgaa.pipeline.predictor import Predictor
from kgaa.pipeline.settings import Settings, StrPath
from kgaa.storage.checkpoint import Checkpoint, holds_checkpoint, load_checkpoint, save_checkpoint
from kgaa.storage.files import key_of
from kgaa.training.calibration import calibrate, decoder_of, rarity_for
from kgaa.training.data.dataset import Dataset, Timeline, groups_of, hold_out
from kgaa.training.data.layouts import open_dataset, split_of
from kgaa.training.examples import ExampleMaker
from kgaa.training.fit import Trainer, arrays_of
from kgaa.training.material import Material, gather
from kgaa.training.plan import Plan, plan_and_settings
from kgaa.training.presets import Preset, preset_for
from kgaa.types import Array

STATE_FILE = "unfinished.safetensors"

_WIDE = 128
"""A narrower network gains little from more threads, and on one its weights repeat on any number of cores."""
_ABOUT = {
    "features": "Trained on {videos} labelled videos. It knows their {actions} actions and no others.",
    "labels": "Trained on timelines alone. It reads the steps given with --observed, not the picture.",
    "noisy-labels": "Trained on timelines with simulated mistakes. It reads the steps given with --observed.",
    "sightings": "Trained on timelines with simulated sightings. Accuracy on raw video is not measured.",
}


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
    choosing, *streams = np.random.default_rng(plan.seed).spawn(4)
    timelines = split_of(dataset, split).train
    if plan.train_videos:
        timelines = [timelines[i] for i in sorted(choosing.permutation(len(timelines))[: plan.train_videos])]
    if len(timelines) < 2:
        raise DataError(f"{timelines[0].file}: training needs two videos or more, one to validate on")
    out.mkdir(parents=True, exist_ok=True)  # a bad --out should fail before the work, not after

    with torch.random.fork_rng(devices=[] if device == "cpu" else [torch.device(device)]):
        torch.manual_seed(plan.seed)
        material = gather(timelines, dataset.fps, plan, settings)
        labels, graph, recipes = material.labels, material.graph, material.recipes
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
        shape = asdict(preset), asdict(size), material.input, graph.to_list()
        key = key_of(record, *shape, trained_on, learnt, str(recipes))
        if holds_checkpoint(out) and not force:
            if (existing := load_checkpoint(out)).training.get("key") == key:
                return existing
            raise OptionError(
                f"{out}: it holds a model of other data or options; choose another --out, or use --force"
            )

        record |= {
            "key": key,
            "first_pass_accuracy": material.first_pass and round(material.first_pass.accuracy, 4),
            "videos": len(timelines),
            "video_keys": " ".join(timeline.key for timeline in timelines),
        }
        about = plan.about or _ABOUT[material.input].format(videos=len(timelines), actions=len(labels))
        decoding = {"balance": 0.0, **rarity_for(len(timelines), material.input)}
        blank = Checkpoint({}, decoding, asdict(size), labels, graph, material.input, recipes, about, record)
        tensors = GraphTensors.of(graph, graph, labels, device)
        trainer = Trainer(
            KgFutr(size).to(device), tensors, preset, plan.seed, out / STATE_FILE, key, settings.progress
        )
        with _threads(1 if size.width < _WIDE else torch.get_num_threads()):
            checkpoint = _trained(blank, trainer, timelines, material, preset, *streams)
    save_checkpoint(checkpoint, out)
    (out / STATE_FILE).unlink(missing_ok=True)
    return checkpoint


def _trained(
    blank: Checkpoint,
    trainer: Trainer,
    timelines: list[Timeline],
    material: Material,
    preset: Preset,
    *streams: np.random.Generator,
) -> Checkpoint:
    """Pick the epoch and calibrate on held-out videos, and then go on with all of them."""
    splitting, validating, decoding = streams
    fitted, held = hold_out(timelines, splitting)
    fitting, checking, whole = (
        ExampleMaker(some, material, trainer.model.size, preset) for some in (fitted, held, timelines)
    )

    def tensors(network: KgFutr, maker: ExampleMaker) -> dict[str, dict[str, Array]]:
        decoder = decoder_of(maker.variations, not preset.cuts, decoding)
        parts = {
            "network": arrays_of(network.state_dict()),
            "decoder": {
                name: table for name, table in vars(decoder).items() if isinstance(table, np.ndarray)
            },
        }
        return parts | (
            {"recogniser": material.first_pass.recogniser._asdict()} if material.first_pass else {}
        )

    validation = checking.validation(validating)
    trainer.pick_epoch(fitting, validation)
    best = Predictor(replace(blank, tensors=tensors(trainer.best, fitting)))
    calibrated = calibrate(best, validation, len(groups_of(timelines)) * len(held) / len(timelines))
    validated = {
        "validation_videos": len(held),
        "best_epoch": trainer.record["best_epoch"],
        "validation_losses": trainer.record["losses"],
    }
    final = tensors(trainer.refit(whole), whole)
    return replace(
        blank, tensors=final, decoding=blank.decoding | calibrated, training=blank.training | validated
    )


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _dimensions(material: Material, preset: Preset, knowledge: bool) -> Dimensions:
    nodes = len(material.graph)
    reads_values = material.first_pass is not None and "rate" in preset.dimensions
    inputs = len(material.first_pass.recogniser.weight) if material.first_pass and reads_values else nodes
    return Dimensions(inputs, len(material.labels), nodes, knowledge=knowledge, **preset.dimensions)
