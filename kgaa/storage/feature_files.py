"""Features as ``VIDEO.npy`` files of shape (D, T), as MS-TCN's tools keep them."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from kgaa.errors import DataError, cause
from kgaa.storage.files import file_digest, write_json, writing
from kgaa.storage.recipes import recipe_from, upgraded_recipe
from kgaa.types import Array, Features, Recipe

FORMAT_VERSION = 2
"""That of the note beside a file. Format 1 states none."""


def export_features(features: Features, path: Path) -> None:
    """Write (D, T). The recipe goes in a hidden folder beside it, where other tools do not trip on it."""
    with writing(path) as file:
        np.save(file, np.ascontiguousarray(features.values.T))
    note = {"format": FORMAT_VERSION, "sha256": file_digest(path), "recipe": asdict(features.recipe)}
    write_json(_note_of(path), note)


def exported_recipe(path: Path, digest: Callable[[Path], str]) -> Recipe | None:
    """The recipe of a file that kgaa exported and that nothing has overwritten since."""
    try:
        note = json.loads(_note_of(path).read_bytes())
        if note["sha256"] != digest(path):
            return None
        return recipe_from(note["recipe"] if "format" in note else upgraded_recipe(note["recipe"]))
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{_note_of(path)}: it is damaged ({cause(error)}); export the video again"
        ) from error


def mapped_table(path: Path) -> Array:
    """The file's table as it is stored, left on disk until it is read."""
    try:
        table = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path}: cannot read the features ({cause(error)}); check the file") from error
    if table.ndim != 2 or table.dtype.kind not in "fiu" or not table.size:
        raise DataError(f"{path}: it holds {table.dtype} of shape {table.shape}; save numbers as (D, T)")
    return table


def _note_of(path: Path) -> Path:
    return path.with_name(".recipes") / f"{path.name}.json"
