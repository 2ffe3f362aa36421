"""The optimisation loop."""

import copy
import logging
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from kgaa.errors import ModelError
from kgaa.models.graph_search import GraphTensors
from kgaa.models.kg_futr import KgFutr
from kgaa.training.examples import Example
from kgaa.training.losses import losses
from kgaa.types import Progress

log = logging.getLogger("kgaa")

BATCH = 64
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.05
WARM_UP = 0.05


def fit(
    model: KgFutr,
    graph: GraphTensors,
    draw: Callable[[], list[Example]],
    validation: list[Example],
    epochs: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[int, dict[str, float]]:
    """Train on fresh examples each epoch, and leave ``model`` at the epoch that validated best.

    Returns that epoch and its validation losses.
    """
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    best_epoch, best, best_state = 0, {"total": math.inf}, None
    for epoch in range(epochs):
        batches = _batches(draw())
        model.train()
        for step, number in enumerate(rng.permutation(len(batches))):
            done = (epoch + (step + 0.5) / len(batches)) / epochs
            rate = min(done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate
            optimiser.zero_grad()
            torch.stack(list(losses(model, batches[number], graph).values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            progress("training", epoch * len(batches) + step + 1, epochs * len(batches))

        scores = _validate(model, graph, validation)
        log.info(
            "Epoch %d of %d: %s", epoch + 1, epochs, ", ".join(f"{k} {v:.3f}" for k, v in scores.items())
        )
        if scores["total"] < best["total"]:
            best_epoch, best, best_state = epoch + 1, scores, copy.deepcopy(model.state_dict())
    if best_state is None:
        raise ModelError("training gave only NaN losses; check the data set's times and --fps")
    model.load_state_dict(best_state)
    return best_epoch, best


def _batches(examples: Sequence[Example]) -> list[list[Example]]:
    """Observations of like length go together, which halves the padding."""
    ordered = sorted(examples, key=lambda example: len(example.observed).bit_length())
    return [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]


@torch.no_grad()
def _validate(model: KgFutr, graph: GraphTensors, examples: Sequence[Example]) -> dict[str, float]:
    model.eval()
    results = [losses(model, batch, graph) for batch in _batches(examples)]
    means = {name: float(np.mean([float(result[name]) for result in results])) for name in results[0]}
    return {name: round(value, 4) for name, value in {"total": sum(means.values()), **means}.items()}
