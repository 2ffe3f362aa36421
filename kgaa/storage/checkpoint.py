"""A trained model on disk: ``model.safetensors`` and ``model.json``. Loading runs no code."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from kgaa.errors import ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.storage.files import key_of, write_json, writing
from kgaa.types import Array, Recipe

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Checkpoint:
    tensors: dict[str, dict[str, Array]]
    """By part: ``network``, ``decoder`` and, for a model that reads features, ``recogniser``."""
    decoding: dict[str, float]
    dimensions: dict[str, Any]
    labels: tuple[str, ...]
    graph: KnowledgeGraph
    input: str
    """What the encoder was trained on: ``features``, ``labels``, ``noisy-labels`` or ``sightings``."""
    recipes: dict[str, Recipe]
    """The recipes of ``features`` and ``objects``, if the model needs them to be just so.

    A model of the public feature files also has ``features from video``.
    """
    about: str
    training: dict[str, Any]

    @property
    def reads_pictures(self) -> bool:
        return self.input in ("features", "sightings")

    @property
    def reads_objects(self) -> bool:
        return self.input == "sightings" or "objects" in self.recipes

    def description(self) -> dict[str, Any]:
        """What ``model.json`` holds."""
        return {
            "format": FORMAT_VERSION,
            "about": self.about,
            "input": self.input,
            "recipes": {stage: asdict(recipe) for stage, recipe in self.recipes.items()},
            "decoding": self.decoding,
            "dimensions": self.dimensions,
            "training": self.training,
            "labels": list(self.labels),
            "graph": self.graph.to_list(),
        }

    def weights(self) -> bytes:
        """What ``model.safetensors`` holds."""
        return to_safetensors(self.tensors)

    def digest(self) -> str:
        return key_of(self.description(), hashlib.sha256(self.weights()).hexdigest())


def to_safetensors(parts: dict[str, dict[str, Array]]) -> bytes:
    flat = {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
    return safetensors.save({name: np.asarray(array, order="C") for name, array in flat.items()})


def from_safetensors(stored: bytes) -> dict[str, dict[str, Array]]:
    parts: dict[str, dict[str, Array]] = {}
    for key, array in safetensors.load(stored).items():
        part, name = key.split(".", 1)
        parts.setdefault(part, {})[name] = array
    return parts


def holds_checkpoint(folder: Path) -> bool:
    return (folder / "model.json").exists()


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """The JSON goes last and names the weights' hash, so a half-written model never loads."""
    weights = checkpoint.weights()
    with writing(folder / "model.safetensors") as file:
        file.write(weights)
    description = {"sha256": hashlib.sha256(weights).hexdigest(), **checkpoint.description()}
    write_json(folder / "model.json", description, indent=1)


def load_checkpoint(folder: Path) -> Checkpoint:
    if not holds_checkpoint(folder):
        raise ModelError(f"{folder}: there is no model.json here; give a folder that `kgaa train` wrote")
    try:
        stored = json.loads((folder / "model.json").read_bytes())
        if stored["format"] != FORMAT_VERSION:
            raise ModelError(f"{folder}: the model has format {stored['format']}; upgrade kgaa to read it")
        weights = (folder / "model.safetensors").read_bytes()
        if hashlib.sha256(weights).hexdigest() != stored["sha256"]:
            raise ModelError(f"{folder}: model.safetensors does not match model.json; copy the model again")
        return Checkpoint(
            tensors=from_safetensors(weights),
            recipes={stage: Recipe.from_dict(recipe) for stage, recipe in stored["recipes"].items()},
            labels=tuple(stored["labels"]),
            graph=KnowledgeGraph.from_list(stored["graph"]),
            **{key: stored[key] for key in ("dimensions", "decoding", "input", "about", "training")},
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder}: the model is damaged ({cause(error)}); copy it again") from error
