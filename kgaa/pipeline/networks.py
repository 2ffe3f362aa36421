"""Getting a pretrained network ready to run: converted once, in the fastest precision that is right."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgaa.errors import KgaaError, cause
from kgaa.models import openvino_runtime, quantisation, runtime
from kgaa.models.runtime import Target
from kgaa.pipeline.settings import Settings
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
_loading = threading.RLock()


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
    agree: Callable[[Any, Any], bool]
    """Whether outputs are as good as those of plain fp32."""
    settings: Settings
    delicate: bool = False
    """Only its matrix products may be in half precision."""
    quantisable: bool = False
    """It reads windows of RGB bytes with convolutions, which may be in int8."""

    @cached_property
    def targets(self) -> list[Target]:
        return runtime.targets(self.settings.device, self.settings.precision, self.quantisable)

    def network(self, example: Array, target: Target) -> Network:
        """A network for ``example``, and for others of its shape unless the target is int8."""
        if target.precision == "int8" and not quantisation.is_detailed(example):
            target = replace(target, precision="bf16")
        build = openvino_runtime.build() if target.converted else None
        key = key_of(_CONVERSION_VERSION, self.identity, build and example.shape, asdict(target), build)
        with _loading:
            network = _loaded.pop(key, None)
            if network is None and build:
                network = self._converted(self._file(key), example, target.precision)
            elif network is None and target.converted:
                log.warning(
                    "OpenVINO is not installed, so %s runs on plain torch, which is slower.", self.name
                )
            _loaded[key] = network = network or self.plain(target)
            while len(_loaded) > _KEPT_IN_MEMORY:
                _loaded.popitem(last=False)
        return network

    def plain(self, target: Target) -> Network:
        module, labels = self.build()
        return Network(runtime.torch_runner(module, target), labels)

    @cached_property
    def verdict(self) -> Target | None:
        """Which target to use, if that needs no trial or the trial has been held on this machine."""
        if len(self.targets) == 1 or runtime.machine(self.targets[0].device) is None:
            return self.targets[0]
        stored = read_arrays(self._verdict_file())
        return self.targets[stored[1]["chosen"]] if stored else None

    def trial(self, example: Array) -> Target:
        """The first target that agrees with the last, which is plain fp32. It becomes the verdict."""

        def judge() -> Stored:
            *fast, reference = self.targets
            once = replace(self, build=cache(self.build))
            plain = once.plain(reference).run
            expected = plain(example)
            for number, target in enumerate(fast):
                int8 = target.precision == "int8"
                cases = [(example, expected)]
                cases += [(hard, plain(hard)) for hard in (quantisation.hardest(example) if int8 else ())]
                if all(self.agree(once.network(case, target).run(case), right) for case, right in cases):
                    return {}, {"chosen": number}
                log.log(
                    logging.INFO if int8 else logging.WARNING,
                    "In %s, %s strays from plain fp32 here, so it will run more slowly.",
                    *(target.precision, self.name),
                )
            return {}, {"chosen": len(fast)}

        with _loading:
            chosen = self.verdict or self.targets[read_or_compute(self._verdict_file(), judge)[1]["chosen"]]
            vars(self)["verdict"] = chosen
        return chosen

    def _file(self, key: str) -> Path:
        return self.settings.cache.keyed_file("models", key)

    def _verdict_file(self) -> Path:
        machine, precisions = runtime.machine(self.targets[0].device), [t.precision for t in self.targets]
        return self._file(key_of(_CONVERSION_VERSION, self.identity, machine, precisions))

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
