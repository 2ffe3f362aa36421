"""Format 1 left most settings to the code."""

from typing import Any

import numpy as np

from kgaa.storage.recipes import upgraded_recipe
from kgaa.types import Tensors

_DECODING = {
    **{"slope": 1.0, "offset": 0.0, "balance_without_length": 0.7, "ticks": 200},
    **{"horizons": [0.1, 0.2, 0.3, 0.5, 1.0], "far": 1.0, "floor": 0.03, "own": 0.0, "plain": 0.1},
    **{"peaks": 0.3, "contenders": 4, "switch": 0.02, "unheard_of": 8.0, "repeat": 2.0},
    **{"main_share": 0.12, "boost": 0.2, "boosts": 6},
}
_OBSERVER = {"newest_share": 0.01, "sure_score": 0.5, "sure_seconds": 1.0, "seed_seconds": 2.0}
_TRACKER = {"least_chance": 0.02, "switch": 3.0, "nearby_seconds": 4.0, "nothing": 0.25}
_DENSE = {"shared_width": 32, "knots": 12, "bins": 32, "narrowing": 1.5}
_DETECTION = {
    "schedule": {"first": [0, 1, 2, 3, 4, 6], "every": 4},
    "thresholds": {
        **{"grounding-dino": 0.3, "mm-grounding-dino": 0.3, "omdet-turbo": 0.3},
        **{"owlv2": 0.2, "owlvit": 0.1, "own classes": 0.5},
    },
    "recogniser": {"weight": 0.6, "agreement_seconds": 0.5},
}
_RECOGNISERS = {"features": {"kind": "linear"}, "sightings": {"kind": "aliases", "weight": 0.6}}
_FUTR = (
    "inputs",
    "classes",
    "width",
    "heads",
    "encoder_layers",
    "decoder_layers",
    "queries",
    "rows",
    "dropout",
)
_SEARCH = {"nodes": "nodes", "width": "context_width", "lstm_width": "lstm_width", "steps": "search_steps"}


def upgraded(stored: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    size, reads = stored["dimensions"], stored["input"]
    core = "graph-only" if not size["encoder_layers"] else "kg-futr" if size["knowledge"] else "futr"
    search = {new: size[old] for new, old in _SEARCH.items()} | {"gamma": size["gamma"]}
    dense = {"width": size["dense_width"], "dropout": size["dense_dropout"], **_DENSE}
    reads_features = reads == "features" and size["rate"] is not None
    description = stored | {
        "recipes": {stage: upgraded_recipe(recipe) for stage, recipe in stored["recipes"].items()},
        "recogniser": _RECOGNISERS.get(reads),
        "detection": _DETECTION if reads == "sightings" or "objects" in stored["recipes"] else None,
        "observer": {
            "windows": size["rows"],
            "rate": size["rate"],
            "reads_features": reads_features,
            **_OBSERVER,
        },
        "tracker": _TRACKER,
        "decoding": _DECODING | stored["decoding"],
        "dimensions": {
            "core": core,
            "futr": {name: size[name] for name in _FUTR},
            "search": search if size["knowledge"] else None,
            "dense": dense if size["dense_width"] else None,
            "span": size["span"],
        },
    }
    network = {
        f"core.{name}" if name.startswith(("futr.", "graph_search.", "f_kg_")) else name: array
        for name, array in tensors["network"].items()
        if not (core == "graph-only" and name.startswith("f_kg_e."))  # it has no encoder to steer
    }
    decoder = {"lengths": np.zeros(size["classes"], np.float32), **tensors["decoder"]}
    return description, tensors | {"network": network, "decoder": decoder}
