"""A trained model on disk: ``model.safetensors`` and ``model.json``. Loading runs no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import numpy as safetensors

from kgaa.errors import ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.storage.files import key_of, write_json, writing
from kgaa.types import Array

FORMAT_VERSION = 1

_PRECEDENTS = "precedents."


@dataclass(frozen=True, eq=False)
class Checkpoint:
    tensors: dict[str, Array]
    precedents: dict[str, Array]
    """What the training videos showed of the order of actions."""
    dimensions: dict[str, Any]
    labels: tuple[str, ...]
    graph: KnowledgeGraph
    input: str
    """What the encoder was trained on: ``sightings`` or ``labels``."""
    recipes: dict[str, Any]
    """The recipe of each stage that the model needs to be just so. Models that read node scores pin none."""
    about: str
    training: dict[str, Any]

    def description(self) -> dict[str, Any]:
        """What ``model.json`` holds."""
        return {
            "format": FORMAT_VERSION,
            "about": self.about,
            "input": self.input,
            "recipes": self.recipes,
            "dimensions": self.dimensions,
            "training": self.training,
            "labels": list(self.labels),
            "graph": self.graph.to_list(),
        }

    def weights(self) -> bytes:
        """What ``model.safetensors`` holds."""
        return safetensors.save(self.tensors | {_PRECEDENTS + k: v for k, v in self.precedents.items()})

    def digest(self) -> str:
        return key_of(self.description(), hashlib.sha256(self.weights()).hexdigest())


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
        tensors = safetensors.load(weights)
        precedents = {name: tensors.pop(_PRECEDENTS + name) for name in ("runs", "together")}
        return Checkpoint(
            tensors=tensors,
            precedents=precedents,
            labels=tuple(stored["labels"]),
            graph=KnowledgeGraph.from_list(stored["graph"]),
            **{key: stored[key] for key in ("dimensions", "input", "recipes", "about", "training")},
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder}: the model is damaged ({cause(error)}); copy it again") from error
