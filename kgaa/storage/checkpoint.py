"""A trained model on disk: ``model.safetensors`` and ``model.json``. Loading runs no code."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import numpy as safetensors

from kgaa.errors import ModelError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.storage.files import key_of, write_json, writing
from kgaa.storage.migrations import upgraded_checkpoint
from kgaa.storage.recipes import recipe_from
from kgaa.types import Recipe, Tensors

FORMAT_VERSION = 3

T = TypeVar("T")

_SETTINGS = (
    "recogniser",
    "detection",
    "stretches",
    "tracker",
    "beam",
    "observer",
    "dimensions",
    "decoding",
    "outlook",
)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """It holds every setting that shapes a forecast, so that a change of a default changes no saved model."""

    tensors: Tensors
    """By part: ``network``, ``decoder``, ``procedure`` and perhaps ``recogniser`` and ``alerts``."""
    recogniser: dict[str, Any] | None
    """How rows become evidence. None if the model reads no rows."""
    detection: dict[str, Any] | None
    """The schedule, the thresholds, and how boxes become evidence. None if it looks for no objects."""
    stretches: dict[str, Any]
    tracker: dict[str, Any]
    beam: dict[str, Any]
    observer: dict[str, Any]
    dimensions: dict[str, Any]
    decoding: dict[str, Any]
    outlook: dict[str, Any]
    labels: tuple[str, ...]
    graph: KnowledgeGraph
    input: str
    """The ``--input`` that it was trained with."""
    recipes: dict[str, Recipe]
    """The recipes of ``features`` and ``objects``, if the model needs them to be just so.

    A model of the public feature files also has ``features from video``.
    """
    about: str
    training: dict[str, Any]

    def description(self) -> dict[str, Any]:
        """What ``model.json`` holds."""
        return {
            "format": FORMAT_VERSION,
            "about": self.about,
            "input": self.input,
            "recipes": {stage: asdict(recipe) for stage, recipe in self.recipes.items()},
            **{part: getattr(self, part) for part in _SETTINGS},
            "training": self.training,
            "labels": list(self.labels),
            "graph": self.graph.to_list(),
        }

    def weights(self) -> bytes:
        """What ``model.safetensors`` holds."""
        return to_safetensors(self.tensors)

    def digest(self) -> str:
        return key_of(self.description(), hashlib.sha256(self.weights()).hexdigest())


def pinned(settings: type[T], stored: dict[str, Any]) -> T:
    """A dataclass from a checkpoint's values alone: today's default never fills in for a missing one."""
    if missing := {field.name for field in fields(settings)} - stored.keys():  # type: ignore[arg-type]
        raise KeyError(f"{min(missing)} is missing")
    return settings(**stored)


def to_safetensors(parts: Tensors) -> bytes:
    flat = {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
    return safetensors.save({name: np.asarray(array, order="C") for name, array in flat.items()})


def from_safetensors(stored: bytes) -> Tensors:
    parts: Tensors = {}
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
        if stored["format"] not in range(1, FORMAT_VERSION + 1):
            raise ModelError(f"{folder}: the model has format {stored['format']}; upgrade kgaa to read it")
        weights = (folder / "model.safetensors").read_bytes()
        if hashlib.sha256(weights).hexdigest() != stored["sha256"]:
            raise ModelError(f"{folder}: model.safetensors does not match model.json; copy the model again")
        stored, tensors = upgraded_checkpoint(stored, from_safetensors(weights))
        return Checkpoint(
            tensors=tensors,
            recipes={stage: recipe_from(recipe) for stage, recipe in stored["recipes"].items()},
            labels=tuple(stored["labels"]),
            graph=KnowledgeGraph.from_list(stored["graph"]),
            **{key: stored[key] for key in (*_SETTINGS, "input", "about", "training")},
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{folder}: the model is damaged ({cause(error)}); copy it again") from error
