"""The optimisation loop. It saves its state after each epoch, so a killed run goes on to the same model."""

import copy
import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from kgaa.errors import ModelError
from kgaa.models.graph_search import GraphTensors
from kgaa.models.network import Network
from kgaa.storage.checkpoint import from_safetensors, to_safetensors
from kgaa.storage.files import writing
from kgaa.training.examples import Example, ExampleMaker
from kgaa.training.losses import losses
from kgaa.training.presets import Preset
from kgaa.types import Array, Progress

log = logging.getLogger("kgaa")

_REFIT_RATE = 0.4
_AS_GOOD = 1.05
"""A few held-out videos give a noisy loss, so a later epoch wins unless it is this many times the lowest."""


def arrays_of(tensors: dict[str, torch.Tensor]) -> dict[str, Array]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


class Trainer:
    """``key`` stands for the data and the options: the state in ``file`` is used only if it has the same."""

    def __init__(
        self,
        model: Network,
        graph: GraphTensors,
        preset: Preset,
        seed: int,
        file: Path,
        key: str,
        progress: Progress,
    ) -> None:
        self.model, self._graph, self._preset, self._seed = model, graph, preset, seed
        self._file, self._progress = file, progress
        self._optimiser = torch.optim.AdamW(model.parameters(), weight_decay=preset.weight_decay, fused=True)
        self._total = preset.epochs + math.ceil(preset.refit * preset.epochs)
        self.best = copy.deepcopy(model)
        """The model at the epoch that validated best."""
        self.record: dict[str, Any] = {"key": key, "epochs_done": 0, "best_epoch": 0, "losses": {}}
        self._resume()

    def pick_epoch(self, maker: ExampleMaker, validation: Sequence[Example]) -> None:
        for epoch in range(self.record["epochs_done"], self._preset.epochs):
            self._epoch(maker, epoch, range(self._preset.epochs), 1.0)
            scores = self._validate(validation)
            log.info(
                "Epoch %d of %d: validation loss %.3f", epoch + 1, self._preset.epochs, scores["forecast"]
            )
            lowest = self.record.get("lowest", math.inf)
            if scores["forecast"] < lowest * (1 if self._preset.cuts else _AS_GOOD):
                self.record |= {
                    "best_epoch": epoch + 1,
                    "losses": scores,
                    "lowest": min(lowest, scores["forecast"]),
                }
                self.best.load_state_dict(self.model.state_dict())
            self._save(epoch + 1)
        if not self.record["best_epoch"]:
            raise ModelError("training gave only NaN losses; check the data set's times and --fps")

    def refit(self, maker: ExampleMaker) -> Network:
        """Go on from the best epoch with all the videos, since some action may be only in the held-out."""
        if self.record["epochs_done"] == self._preset.epochs:
            self.model.load_state_dict(self.best.state_dict())
        for epoch in range(self.record["epochs_done"], self._total):
            self._epoch(maker, epoch, range(self._preset.epochs, self._total), _REFIT_RATE)
            self._save(epoch + 1)
        return self.model

    def _epoch(self, maker: ExampleMaker, epoch: int, phase: range, rate: float) -> None:
        rng = np.random.default_rng([self._seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        examples, warm_up = maker.epoch(rng), self._preset.warm_up
        batches = self._batches([examples[i] for i in rng.permutation(len(examples))])
        self.model.train()
        for step, number in enumerate(rng.permutation(len(batches))):
            done = (epoch - phase.start + (step + 0.5) / len(batches)) / len(phase)
            cosine = (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2
            share = done / warm_up if done < warm_up else cosine
            self._optimiser.param_groups[0]["lr"] = self._preset.learning_rate * rate * share
            self._optimiser.zero_grad()
            torch.stack(
                list(losses(self.model, batches[number], self._graph, self._preset).values())
            ).sum().backward()
            self._optimiser.step()
        self._progress("training", epoch + 1, self._total)

    def _batches(self, examples: Sequence[Example]) -> list[list[Example]]:
        """Observations of like length go together, which saves most of the padding."""
        ordered = sorted(examples, key=lambda example: round(4 * math.log2(len(example.observed))))
        return [
            ordered[start : start + self._preset.batch]
            for start in range(0, len(ordered), self._preset.batch)
        ]

    @torch.no_grad()
    def _validate(self, examples: Sequence[Example]) -> dict[str, float]:
        self.model.eval()
        batches = self._batches(examples)
        results = [losses(self.model, batch, self._graph, self._preset) for batch in batches]
        means = {
            name: float(
                np.average([float(result[name]) for result in results], weights=list(map(len, batches)))
            )
            for name in results[0]
        }
        forecast = means.get("dense", means["actions"] + means["durations"])
        return {name: round(value, 4) for name, value in {"forecast": forecast, **means}.items()}

    def _save(self, epochs_done: int) -> None:
        self.record["epochs_done"] = epochs_done
        moments = self._optimiser.state_dict()["state"]
        parts = {f"moments{number}": arrays_of(state) for number, state in moments.items()} | {
            "model": arrays_of(self.model.state_dict()),
            "best": arrays_of(self.best.state_dict()),
            "record": {"json": np.frombuffer(json.dumps(self.record).encode(), np.uint8)},
        }
        with writing(self._file) as file:
            file.write(to_safetensors(parts))

    def _resume(self) -> None:
        try:
            parts = from_safetensors(self._file.read_bytes())
            record = json.loads(parts.pop("record")["json"].tobytes())
        except FileNotFoundError:
            return
        except (SafetensorError, KeyError, ValueError):
            record = {}
        if record.get("key") != self.record["key"]:
            log.warning("%s is from a run with other data or options, so training starts afresh.", self._file)
            return
        tensors = {part: {k: torch.tensor(v) for k, v in arrays.items()} for part, arrays in parts.items()}
        self.model.load_state_dict(tensors.pop("model"))
        self.best.load_state_dict(tensors.pop("best"))
        moments = {int(part.removeprefix("moments")): state for part, state in tensors.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self.record = record
        log.info("Resuming after epoch %d.", record["epochs_done"])
