"""Named arrays in an HDF5 file that is written once, with checksums on data and structure alike."""

import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from kgaa.storage.files import unless_read_only, writing
from kgaa.types import Array

FORMAT_VERSION = 1

_CHUNK_BYTES = 1 << 22

Stored = tuple[dict[str, Array], dict[str, Any]]


def write_arrays(path: Path, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
    """Store arrays, and ``about`` as JSON: HDF5 has no checksum for strings of varying length."""
    text = json.dumps({"format": FORMAT_VERSION, **about}).encode()
    image = io.BytesIO()  # HDF5 does not recover from a failed write, so it never meets the disk
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.create_dataset("about", data=np.frombuffer(text, np.uint8), fletcher32=True, compression="gzip")
        for name, array in arrays.items():
            rows = min(len(array), max(1, _CHUNK_BYTES // max(1, array[:1].nbytes)))
            chunks = (rows, *array.shape[1:]) if array.size else None
            file.create_dataset(name, data=array, chunks=chunks, fletcher32=bool(array.size))
    with writing(path) as target:
        target.write(image.getbuffer())


def read_arrays(path: Path) -> Stored | None:
    """A copy of what ``write_arrays`` stored; None if the file is absent, damaged or of another format."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            arrays = {name.decode(): _whole(h5py.h5d.open(file.id, name)) for name in file.id}
        about = json.loads(arrays.pop("about").tobytes())
    except (OSError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    return (arrays, about) if about.pop("format", None) == FORMAT_VERSION else None


def _whole(dataset: Any) -> Array:
    """Through h5py's low level, since a library of short clips is thousands of small reads."""
    array = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array


def read_or_compute(path: Path, compute: Callable[[], Stored]) -> Stored:
    """What a read-only cache lacks is computed each time."""
    stored = read_arrays(path)
    if stored is None:
        stored = compute()
        with unless_read_only():
            write_arrays(path, *stored)
    return stored
