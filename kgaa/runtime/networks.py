"""Getting a pretrained network ready to run: converted once, in the fastest precision that is right."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgaa.errors import ModelError, cause
from kgaa.runtime import openvino_runtime
from kgaa.runtime.int8 import Quantisation
from kgaa.runtime.int8.scenes import hardest
from kgaa.runtime.mixed_precision import Halved
from kgaa.runtime.openvino_runtime import ConversionError, Runner
from kgaa.runtime.targets import Target, machine, targets
from kgaa.settings import Settings
from kgaa.storage.files import key_of, unless_read_only
from kgaa.storage.hdf5 import Stored, read_arrays, read_or_compute, write_arrays
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger("kgaa")

_CONVERSION_VERSION = 2
"""Raise this when a module's output changes, so that networks converted before are not reused."""
_KEPT_IN_MEMORY = 4
_BLANK_LEVELS = 5

_loaded: OrderedDict[str, "Network"] = OrderedDict()
_loading = threading.RLock()


def is_blank(pixels: Array) -> bool:
    """Whether a frame, or most frames of a window, are of one colour, as before a film or a camera starts."""
    spreads = pixels[..., ::4, ::4, :3].std(axis=(-3, -2)).max(axis=-1)
    return bool((spreads < _BLANK_LEVELS).mean() > 0.5)


@dataclass(frozen=True)
class Network:
    run: Runner
    labels: list[str]
    failure: str | None = None
    """Why it runs on plain torch, where OpenVINO was meant to run it."""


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
    halved: Halved = Halved.EVERYTHING
    int8: Quantisation | None = None
    """How it may be quantised. It must read windows of RGB bytes."""
    streams: int = 1
    """How many inputs a CPU works on at once."""

    @cached_property
    def targets(self) -> list[Target]:
        return targets(self.settings, self.int8 is not None)

    def network(self, example: Array, target: Target) -> Network:
        """A network for ``example``, and for others of its shape unless the target is int8."""
        if self.int8 and target.precision == "int8" and not self.int8.suits(example):
            target = replace(target, precision="bf16")
        build = openvino_runtime.build() if target.converted else None
        key = key_of(_CONVERSION_VERSION, self.identity, build and example.shape, asdict(target), build)
        with _loading:
            network = _loaded.pop(key, None)
            network = network or (
                self._converted(key, example, target) if target.converted else self.plain(target)
            )
            _loaded[key] = network
            while len(_loaded) > _KEPT_IN_MEMORY:
                _loaded.popitem(last=False)
        if network.failure and self.settings.runtime == "openvino":
            raise ModelError(f"{network.failure}; use --runtime torch, which is several times slower")
        return network

    def plain(self, target: Target) -> Network:
        from kgaa.runtime.torch_runtime import torch_runner

        module, labels = self.build()
        return Network(torch_runner(module, target), labels)

    @cached_property
    def verdict(self) -> Target | None:
        """Which target to use, if that needs no trial or the trial has been held on this machine."""
        if len(self.targets) == 1 or machine(self.targets[0].device) is None:
            return self.targets[0]
        stored = read_arrays(self._verdict_file())
        return self.targets[stored[1]["chosen"]] if stored else None

    def target_for(self, pictures: Iterable[Array], to_input: Callable[[Array], Array]) -> Target:
        """The verdict. If its trial is due, that is held on the first of the ``pictures`` that is not blank.

        Any precision passes on a blank one. So where all are, the trial waits and they run in plain fp32.
        """
        if self.verdict:
            return self.verdict
        shown = next((picture for picture in pictures if not is_blank(picture)), None)
        return self.targets[-1] if shown is None else self._trial(to_input(shown))

    def _trial(self, example: Array) -> Target:
        """The first target that agrees with the last, which is plain fp32. It becomes the verdict."""
        with _loading:
            *fast, reference = self.targets
            once = replace(self, build=cache(self.build))
            plain = once.plain(reference).run
            expected, chosen, tried_all = plain(example), reference, True
            for target in fast:
                if once.network(example, target).failure:
                    tried_all = False
                    continue
                int8 = target.precision == "int8"
                cases = [(example, expected)]
                cases += [(hard, plain(hard)) for hard in (hardest(example) if int8 else ())]
                if all(self.agree(once.network(case, target).run(case), right) for case, right in cases):
                    chosen = target
                    break
                log.log(
                    logging.INFO if int8 else logging.WARNING,
                    "In %s, %s strays from plain fp32 here, so it will run more slowly.",
                    *(target.precision, self.name),
                )
            # A failed conversion settles nothing: every run tells of it, and an upgrade may mend it.
            if tried_all:
                verdict = read_or_compute(
                    self._verdict_file(), lambda: ({}, {"chosen": self.targets.index(chosen)})
                )
                chosen = self.targets[verdict[1]["chosen"]]
            vars(self)["verdict"] = chosen
        return chosen

    def _file(self, key: str) -> Path:
        return self.settings.cache.keyed_file("models", key)

    def _verdict_file(self) -> Path:
        precisions = [target.precision for target in self.targets]
        return self._file(
            key_of(_CONVERSION_VERSION, self.identity, machine(self.targets[0].device), precisions)
        )

    def _converted(self, key: str, example: Array, target: Target) -> Network:
        """On OpenVINO. Failing that, it is plain fp32 torch with a notice, unless OpenVINO was asked for."""
        try:
            arrays, about = read_or_compute(self._file(key), lambda: self._convert(key, example, target))
            run = openvino_runtime.runner(arrays["network"], target.precision, self.halved, self.streams)
            return Network(run, about["labels"])
        except ConversionError as error:
            failure = f"OpenVINO cannot run {self.name} in {target.precision} ({error})"
        if self.settings.runtime != "openvino":
            log.warning("%s, so it runs more slowly, on plain torch if need be.", failure)
        return replace(self.plain(Target("cpu", "fp32")), failure=failure)

    def _convert(self, key: str, example: Array, target: Target) -> Stored:
        """A failure takes as long as a success, so it is remembered until one of the libraries changes."""
        if openvino_runtime.build() is None:
            raise ConversionError("it is not installed")
        note = self._file(key_of(key, *map(version, ("kgaa", "torch", "transformers"))))
        if stored := read_arrays(note):
            raise ConversionError(stored[1]["failure"])
        log.info("Converting %s for this processor. This is done once.", self.name)
        module, labels = self.build()
        try:
            converted = openvino_runtime.convert(module, example, target.precision, self.halved, self.int8)
        except ConversionError as error:
            with unless_read_only():
                write_arrays(note, {}, {"failure": cause(error)})
            raise
        return {"network": converted}, {"labels": labels}
