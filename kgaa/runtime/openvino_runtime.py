"""OpenVINO, which runs the pretrained networks on a CPU: converting a module, and running the result."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from queue import LifoQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from kgaa.errors import cause
from kgaa.privacy import quiet_openvino
from kgaa.runtime.int8 import Quantisation
from kgaa.runtime.mixed_precision import Halved, halve
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

Runner = Callable[[Array], tuple[Array, ...]]


class ConversionError(Exception):
    """OpenVINO cannot run a network. The message is the cause."""


@cache
def _core() -> Any:
    """OpenVINO's entry point, or None on a platform without it."""
    try:
        return quiet_openvino().Core()
    except ImportError:
        return None


def has_bf16() -> bool:
    return _core() is not None and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def build() -> list[str] | None:
    """What a converted network is tied to: OpenVINO's version and the processor. None without OpenVINO."""
    if _core() is None:
        return None
    processor = (
        _core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    )
    return [quiet_openvino().__version__, *map(str, processor)]


def thread_limit() -> int:
    """``OMP_NUM_THREADS``, or 0. Schedulers set it, but OpenVINO does not read it."""
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return int(threads) if threads.isdecimal() else 0


def _config(precision: str, halved: Halved) -> dict[str, Any]:
    types = quiet_openvino().Type
    hint = types.f32 if precision == "fp32" else types.bf16 if halved is Halved.EVERYTHING else types.dynamic
    limit = {"INFERENCE_NUM_THREADS": thread_limit()} if thread_limit() else {}
    # Pinned threads would fight the decoder's thread for one core while another is idle.
    return {"INFERENCE_PRECISION_HINT": hint, "ENABLE_CPU_PINNING": False, **limit}


def convert(
    module: "nn.Module", example: Array, precision: str, halved: Halved, int8: Quantisation | None = None
) -> Array:
    """A torch module compiled for inputs like ``example``, as bytes."""
    from kgaa.runtime.export import exported

    stream = io.BytesIO()
    with _failing():
        model = exported(module, example)
        if int8 and precision == "int8":
            int8.apply(model, _core(), example.shape)
        if precision != "fp32" and halved is not Halved.EVERYTHING:
            halve(model, halved)
        _core().compile_model(model, "CPU", _config(precision, halved)).export_model(stream)
    return np.frombuffer(stream.getbuffer(), np.uint8)


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # torch.export and OpenVINO have no common error type
        lacking = re.search(r"No conversion rule found for operations: (.+)", str(error))
        raise ConversionError(f"it lacks {lacking[1]}" if lacking else cause(error)) from error


def runner(converted: Array, precision: str, halved: Halved, streams: int = 1) -> Runner:
    """The cores are shared between ``streams``, each of which serves one calling thread at a time."""
    blob = quiet_openvino().Tensor(converted, shared_memory=True)
    streams = min(streams, thread_limit() or streams)
    idle: LifoQueue[Any] = LifoQueue()
    with _failing():
        compiled = _core().import_model(blob, "CPU", _config(precision, halved) | {"NUM_STREAMS": streams})
        for _ in range(streams):
            idle.put(compiled.create_infer_request())

    def run(inputs: Array, _weights: Array = converted) -> tuple[Array, ...]:  # OpenVINO reads them in place
        request = idle.get()
        try:
            return tuple(request.infer([inputs], share_inputs=True).to_tuple())
        finally:
            idle.put(request)

    return run
