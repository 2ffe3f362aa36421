"""``kgaa train``: from a data set to a checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kgaa.datasets.dataset import Dataset, Timeline, groups_of, hold_out
from kgaa.datasets.layouts import open_dataset, split_of
from kgaa.errors import OptionError
from kgaa.models.decoding import DecoderSettings
from kgaa.models.graph_search import GraphTensors
from kgaa.models.model import Model
from kgaa.models.network import Network
from kgaa.models.observation import ObserverSettings
from kgaa.models.stretches import StretchSettings
from kgaa.runtime.targets import choose_device
from kgaa.settings import Settings
from kgaa.storage.checkpoint import (
    FORMAT_VERSION,
    Checkpoint,
    holds_checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from kgaa.storage.files import key_of
from kgaa.training.calibration import calibrate, decoder_of, outlook_for, rarity_for
from kgaa.training.data import TrainingData, gather
from kgaa.training.examples import ExampleMaker
from kgaa.training.fit import Trainer, arrays_of
from kgaa.training.plan import Plan, plan_from
from kgaa.training.presets import Preset, preset_for
from kgaa.training.tracking import fit_tracker, only_guessing
from kgaa.types import StrPath, Tensors

STATE_FILE = "unfinished.safetensors"

_WIDE = 128
"""A narrower network gains little from more threads, and on one its weights repeat on any number of cores."""


def train(
    dataset: StrPath,
    out: StrPath,
    fps: float | None,
    split: int | None,
    force: bool,
    settings: Settings,
    **options: Any,
) -> Checkpoint:
    """``options`` are the fields of ``Plan``."""
    plan = plan_from(options)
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
    out.mkdir(parents=True, exist_ok=True)  # a bad --out should fail before the work, not after

    with torch.random.fork_rng(devices=[] if device == "cpu" else [torch.device(device)]):
        torch.manual_seed(plan.seed)
        data = gather(timelines, dataset.fps, plan, settings)
        labels, graph, recipes = data.labels, data.graph, data.recipes
        rate = recipes["features"].rate if recipes else None
        preset = preset_for(plan.preset, timelines, rate, plan.epochs, plan.width)
        architecture = preset.architecture(len(labels), len(graph), data.width, plan.knowledge)
        record = {
            "preset": plan.preset,
            "fps": dataset.fps,
            "split": split,
            "seed": plan.seed,
            "epochs": preset.epochs,
        }
        trained_on = [[t.name, [asdict(segment) for segment in t.segments]] for t in timelines]
        learnt = data.fitted and data.fitted.recogniser.space.mean[:64].round(3).tolist()
        shape = asdict(preset), asdict(architecture), data.input.name, graph.to_list()
        key = key_of(FORMAT_VERSION, record, *shape, trained_on, learnt, str(recipes))
        if holds_checkpoint(out) and not force:
            if (existing := load_checkpoint(out)).training.get("key") == key:
                return existing
            raise OptionError(
                f"{out}: it holds a model of other data or options; choose another --out, or use --force"
            )

        tracker, verdict = fit_tracker(timelines, labels, data.fitted, rate, settings.progress)
        if data.input.simulated:
            tracker = only_guessing(tracker)
        record |= {
            "key": key,
            "verdict": verdict,
            "recogniser_accuracy": data.fitted and round(data.fitted.accuracy, 4),
            "videos": len(timelines),
            "video_keys": " ".join(timeline.key for timeline in timelines),
        }
        blank = Checkpoint(
            tensors={"procedure": tracker.procedure.tensors()}
            | ({"alerts": vars(tracker.rules)} if tracker.rules else {})
            | ({"recogniser": data.fitted.recogniser.tensors()} if data.fitted else {}),
            recogniser=data.fitted.recogniser.description() if data.fitted else data.input.recogniser,
            detection=data.detection,
            stretches=asdict(StretchSettings()),
            tracker=asdict(tracker.settings),
            beam=asdict(tracker.search),
            observer=asdict(preset.observer(data.width, timelines)),
            outlook=asdict(outlook_for(timelines, data.input)),
            dimensions=asdict(architecture),
            decoding=asdict(DecoderSettings(**rarity_for(len(timelines), data.input))),
            labels=labels,
            graph=graph,
            input=data.input.name,
            recipes=recipes,
            about=plan.about or data.input.about.format(videos=len(timelines), actions=len(labels)),
            training=record,
        )
        tensors = GraphTensors.of(graph, graph, labels, device)
        trainer = Trainer(
            architecture.build().to(device),
            tensors,
            preset,
            plan.seed,
            out / STATE_FILE,
            key,
            settings.progress,
        )
        with _threads(1 if architecture.futr.width < _WIDE else torch.get_num_threads()):
            checkpoint = _trained(blank, trainer, timelines, data, preset, *streams)
    save_checkpoint(checkpoint, out)
    (out / STATE_FILE).unlink(missing_ok=True)
    return checkpoint


def _trained(
    blank: Checkpoint,
    trainer: Trainer,
    timelines: list[Timeline],
    data: TrainingData,
    preset: Preset,
    *streams: np.random.Generator,
) -> Checkpoint:
    """Pick the epoch and calibrate on held-out videos, and then go on with all of them."""
    splitting, validating, decoding = streams
    fitted, held = hold_out(timelines, splitting)
    fitting, checking, whole = (
        ExampleMaker(some, data, trainer.model.architecture, preset, ObserverSettings(**blank.observer))
        for some in (fitted, held, timelines)
    )

    def tensors(network: Network, maker: ExampleMaker) -> Tensors:
        decoder = decoder_of(maker.variations, not preset.cuts, decoding)
        return blank.tensors | {
            "network": arrays_of(network.state_dict()),
            "decoder": {
                name: table for name, table in vars(decoder).items() if isinstance(table, np.ndarray)
            },
        }

    validation = checking.validation(validating)
    trainer.pick_epoch(fitting, validation)
    best = Model(replace(blank, tensors=tensors(trainer.best, fitting)))
    calibrated = calibrate(
        best,
        validation,
        (len(fitted) < len(timelines)) * len(groups_of(timelines)) * len(held) / len(timelines),
    )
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
