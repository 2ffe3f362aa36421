"""Getting a pretrained network ready to run: converted once, in the fastest precision that is right."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgaa.errors import KgaaError, cause
from kgaa.models import openvino_runtime, runtime
from kgaa.models.runtime import Target
from kgaa.storage.cache import Cache
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import Stored, read_arrays, read_or_compute
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger("kgaa")

_CONVERSION_VERSION = 2
"""Raise this when a module's forward pass changes, so that networks converted before are not reused."""
_KEPT_IN_MEMORY = 4

_loaded: OrderedDict[str, "Network"] = OrderedDict()


@dataclass(frozen=True)
class Network:
    run: runtime.Runner
    labels: list[str]


@dataclass(frozen=True)
class Pretrained:
    name: str
    identity: Any
    """All that the module's output depends on, as JSON values."""
    build: Callable[[], tuple["nn.Module", list[str]]]
    """The module and its class names. It is called only if no converted copy is at hand."""
    cache: Cache
    delicate: bool = False

    def network(self, example: Array, target: Target) -> Network:
        """A network for inputs like ``example``."""
        build = openvino_runtime.build() if target.converted else None
        key = key_of(_CONVERSION_VERSION, self.identity, build and example.shape, asdict(target), build)
        network = _loaded.pop(key, None)
        if network is None and build:
            network = self._converted(self.cache.keyed_file("models", key), example, target.precision)
        elif network is None and target.converted:
            log.warning("OpenVINO is not installed, so %s runs on plain torch, which is slower.", self.name)
        _loaded[key] = network = network or self.plain(target)
        while len(_loaded) > _KEPT_IN_MEMORY:
            _loaded.popitem(last=False)
        return network

    def plain(self, target: Target) -> Network:
        module, labels = self.build()
        return Network(runtime.torch_runner(module, target), labels)

    def verdict(self, targets: list[Target]) -> Target | None:
        """Which of the targets to use, if that needs no trial or the trial has been held on this machine."""
        if len(targets) == 1 or runtime.machine(targets[0].device) is None:
            return targets[0]
        stored = read_arrays(self._verdict_file(targets))
        return targets[stored[1]["chosen"]] if stored else None

    def trial(self, targets: list[Target], example: Array, agree: Callable[[Any, Any], bool]) -> Target:
        """The first of the targets whose outputs ``agree`` with those of the last, which is plain fp32."""

        def judge() -> Stored:
            *fast, reference = targets
            once = replace(self, build=cache(self.build))
            expected = once.plain(reference).run(example)
            for number, target in enumerate(fast):
                if agree(once.network(example, target).run(example), expected):
                    return {}, {"chosen": number}
                log.warning(
                    "In %s, %s strays from plain fp32 here, so it will run more slowly.",
                    target.precision,
                    self.name,
                )
            return {}, {"chosen": len(fast)}

        return targets[read_or_compute(self._verdict_file(targets), judge)[1]["chosen"]]

    def _verdict_file(self, targets: list[Target]) -> Path:
        machine = runtime.machine(targets[0].device)
        return self.cache.keyed_file("models", key_of(_CONVERSION_VERSION, self.identity, machine))

    def _converted(self, path: Path, example: Array, precision: str) -> Network | None:
        def convert() -> Stored:
            log.info("Converting %s for this processor. This is done once.", self.name)
            module, labels = self.build()
            converted = openvino_runtime.convert(module, example, precision, self.delicate)
            return {"network": converted}, {"labels": labels}

        try:
            arrays, about = read_or_compute(path, convert)
            return Network(
                openvino_runtime.runner(arrays["network"], precision, self.delicate), about["labels"]
            )
        except (KgaaError, OSError):
            raise
        except Exception as error:  # tracing and OpenVINO's front end have no common error type
            log.warning(
                "OpenVINO cannot run %s (%s), so it runs on plain torch, which is slower.",
                self.name,
                cause(error),
            )
            return None
