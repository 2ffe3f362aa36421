"""Getting a pretrained network ready to run: the default or its stand-in, converted once."""

import logging
import os
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kgaa.errors import DownloadError, KgaaError, cause
from kgaa.models import runtime
from kgaa.storage.cache import Cache
from kgaa.storage.downloads import pretrained
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import Stored, read_or_compute
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger("kgaa")

T = TypeVar("T")
Build = Callable[[], tuple["nn.Module", list[str]]]

_CONVERSION_VERSION = 1
"""Raise this when a module's forward pass changes, so that networks converted before are not reused."""
_KEPT_IN_MEMORY = 3

_loaded: OrderedDict[str, "Network"] = OrderedDict()
_unreachable: set[tuple[str | None, ...]] = set()


def default_or_stand_in(
    option: str, chosen: str | None, default: str, fetch: Callable[[str], T]
) -> tuple[str, T]:
    """Fetch the model that was chosen. With no choice made, fetch the default or else its stand-in.

    A process that has fallen back stays with the stand-in, so that its results share one recipe.
    """
    entry = pretrained()[default]
    source = (default, os.environ.get("KGAA_WEIGHTS_URL"))
    try:
        if chosen is None and source not in _unreachable:
            try:
                return default, fetch(default)
            except DownloadError as error:
                log.warning(
                    "%s, so %s stands in: %s. To get the default, %s.",
                    *(error, entry["stand_in"], entry["lost"], _REMEDIES[option]),
                )
                _unreachable.add(source)
        name = chosen or entry["stand_in"]
        return name, fetch(name)
    except DownloadError as error:
        raise DownloadError(f"{error}; check the name, {_REMEDIES[option]}") from error


_REMEDIES = {
    "backbone": "go online, set KGAA_WEIGHTS_URL to a mirror or pass --weights FILE",
    "detector": "go online, set HF_ENDPOINT to a mirror or pass --detector FOLDER",
}


@dataclass(frozen=True)
class Network:
    run: runtime.Runner
    labels: list[str]


def load_network(
    name: str, identity: Any, build: Build, example: Array, target: runtime.Target, cache: Cache
) -> Network:
    """A network for inputs like ``example``. ``build`` is called only if no converted copy is at hand."""
    build_of_openvino = runtime.openvino_build() if target.device == "cpu" else None
    shape = example.shape if build_of_openvino else None
    key = key_of(_CONVERSION_VERSION, identity, shape, target.precision, target.device, build_of_openvino)
    network = _loaded.pop(key, None)
    if network is None and build_of_openvino:
        network = _converted(name, cache.keyed_file("models", key), build, example, target)
    elif network is None and target.device == "cpu":
        log.warning("OpenVINO is not installed, so %s runs on plain torch, which is slower.", name)
    if network is None:
        module, labels = build()
        network = Network(runtime.torch_runner(module, target), labels)
    _loaded[key] = network
    while len(_loaded) > _KEPT_IN_MEMORY:
        _loaded.popitem(last=False)
    return network


def _converted(name: str, path: Path, build: Build, example: Array, target: runtime.Target) -> Network | None:
    def convert() -> Stored:
        log.info("Converting %s for this processor. This is done once.", name)
        module, labels = build()
        return {"network": runtime.convert(module, example, target.precision)}, {"labels": labels}

    try:
        arrays, about = read_or_compute(path, convert)
        return Network(runtime.openvino_runner(arrays["network"], target.precision), about["labels"])
    except (KgaaError, OSError):
        raise
    except Exception as error:  # tracing and OpenVINO's front end have no common error type
        log.warning(
            "OpenVINO cannot run %s (%s), so it runs on plain torch, which is slower.", name, cause(error)
        )
        return None
