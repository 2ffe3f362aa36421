"""Format 2 had no prior for the tracker. One is estimated from the decoder's tables."""

from typing import Any

import numpy as np

from kgaa.knowledge.names import is_background
from kgaa.types import Array, Tensors

_TRACKER = {"least_chance": 0.003, "balance": 0.0, "waits": [1.0, 1.0, 1.0]}
_CALIBRATION = {"now": [0.6, 0.45, 0.0], "smoothed": [0.6, 0.3, 0.0], "following": [0.7, 0.0, 0.0]}
_BEAM = {"width": 128, "early": 0.1, "resting": 0.1, "rest_steps": 2.0, "rest_ends": 4.0, "same_step": 0.25}
_ORDER_WEIGHTS = 0.65, -0.3, 0.2, 0.3, 0.85, -1.2, -0.4, 0.2
_TAKES = 3
"""The tables hold shares, and count as this many takes."""


def upgraded(stored: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    steps = np.array([not is_background(label) for label in stored["labels"]])
    procedure, length = _procedure(tensors["decoder"], steps), float(tensors["decoder"]["usual"][-1].sum())
    step, accuracy = (
        float(np.median(procedure["steps"])),
        min(stored["training"].get("recogniser_accuracy") or 0, 0.9),
    )
    guesses = stored["input"] == "sightings"
    recognises = stored["input"] == "features" and not stored["observer"]["reads_features"]
    rate = stored["recipes"].get("features", {}).get("rate") or 1
    looks = min(3.5 / (1 - max(accuracy, 0.5)) / step, 0.8 * rate)
    description = stored | {
        "stretches": stored["tracker"],
        "tracker": {
            **_TRACKER,
            **_CALIBRATION,
            "tick": min(0.5, step / 20),
            "looks": looks,
            "over": 2.0 if guesses else 0.6,
        },
        "beam": {**_BEAM, "restart": accuracy**12, "glimpse": 2.5, "new_run": 0.9},
        "outlook": {"rollouts": 0.0, "trailing": 0.0, "pace": 0.0},
        "observer": stored["observer"]
        | {
            "memory": max(1800.0, 8 * length),
            "tracked": 0.0,
            "longest_pause": length if recognises else None,
        },
    }
    return description, tensors | {"procedure": procedure}


def _procedure(decoder: dict[str, Array], steps: Array) -> dict[str, Array]:
    usual, idle = decoder["usual"][:, steps] + 0.0, decoder["usual"][-1, ~steps].sum()
    totals, size = usual[-1] + 1e-3, int(steps.sum())
    lengths = np.maximum(decoder["lengths"][steps], totals)
    counts, later = _TAKES * totals / lengths, decoder["later"][np.ix_(steps, steps)]
    parts = np.diff(usual, axis=0)
    working = parts[parts.sum(axis=1) > 0.5 * parts.sum(axis=1).max()]
    first, last = (part / part.sum() for part in (working[0], working[-1]))

    # Steps with only idle time between them follow each other too.
    follows = decoder["follows"]
    joined = (follows | follows[:, ~steps].any(axis=1, keepdims=True) & follows[~steps].any(axis=0))[
        np.ix_(steps, steps)
    ]
    ahead = later.sum(axis=1)
    odds = joined * later * np.exp(-abs(ahead[:, None] - ahead - 1))
    onwards = odds / (odds.sum(axis=1, keepdims=True) + 1e-9) * (counts - _TAKES * last).clip(0)[:, None]
    table = np.block([[onwards, _TAKES * last[:, None]], [_TAKES * first, 0]])
    before = np.vstack([(later.T * counts / counts[:, None]).clip(max=1), counts / _TAKES])
    return {
        "follows": table,
        "done_before": before * table.sum(axis=0)[:, None],
        "weights": np.array(_ORDER_WEIGHTS),
        "surprise": np.array(0.03),
        "steps": lengths,
        "steps_spread": np.array(0.5),
        "pauses": np.full(size + 1, np.median(lengths) / 2),
        "pauses_spread": np.array(0.8),
        "pausing": np.full(size + 1, 0.5 * (idle > 0)),
        "shares": np.append(totals, idle) / (totals.sum() + idle),
    }
