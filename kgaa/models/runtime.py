"""Where a pretrained network runs, and in which precision: OpenVINO on a CPU, torch on CUDA."""

import ctypes
import io
import re
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from kgaa.errors import OptionError
from kgaa.privacy import quiet_openvino
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

Runner = Callable[[Array], tuple[Array, ...]]

_OPENVINO_TYPES = {"fp32": "f32", "bf16": "bf16"}


@dataclass(frozen=True)
class Target:
    device: str
    precision: str


def choose_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise OptionError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    if device == "auto":
        return "cuda" if _gpus() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= _gpus():
        raise OptionError(f"there is no device {device}: torch finds {_gpus()} GPUs; use --device cpu")
    return device


def choose_target(device: str, precision: str, *, half_by_default: bool) -> Target:
    device = choose_device(device)
    half = "fp16" if device != "cpu" else "bf16" if _cpu_has_bf16() else "fp32"
    if precision == "auto":
        return Target(device, half if half_by_default else "fp32")
    if device == "cpu" and precision not in ("fp32", half):
        raise OptionError(f"this processor cannot run {precision}; use --precision auto or fp32")
    return Target(device, precision)


@cache
def _gpus() -> int:
    try:  # no driver means no GPU, and finding that out through torch takes a second
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@cache
def _core() -> Any:
    """OpenVINO's entry point, or None on a platform without it."""
    try:
        return quiet_openvino().Core()
    except ImportError:
        return None


def _cpu_has_bf16() -> bool:
    return _core() is not None and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def openvino_build() -> list[str] | None:
    """What a converted network is tied to: OpenVINO's version and the processor. None without OpenVINO."""
    if _core() is None:
        return None
    processor = (
        _core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    )
    return [quiet_openvino().__version__, *map(str, processor)]


def _openvino_config(precision: str) -> dict[str, Any]:
    # Pinned threads would fight the decoder's thread for one core while another is idle.
    return {"INFERENCE_PRECISION_HINT": _OPENVINO_TYPES[precision], "ENABLE_CPU_PINNING": False}


def convert(module: "nn.Module", example: Array, precision: str) -> Array:
    """A torch module compiled by OpenVINO for inputs like ``example``, as bytes."""
    import torch

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # tracing warns that shapes become constants, which they are
        traced = torch.jit.trace(module.eval(), torch.from_numpy(example), check_trace=False)
        model = quiet_openvino().convert_model(
            traced, example_input=torch.from_numpy(example), input=[example.shape]
        )
    stream = io.BytesIO()
    _core().compile_model(model, "CPU", _openvino_config(precision)).export_model(stream)
    return np.frombuffer(stream.getbuffer(), np.uint8)


def openvino_runner(converted: Array, precision: str) -> Runner:
    blob = quiet_openvino().Tensor(converted, shared_memory=True)
    request = _core().import_model(blob, "CPU", _openvino_config(precision)).create_infer_request()
    lock = threading.Lock()

    def run(inputs: Array, _weights: Array = converted) -> tuple[Array, ...]:  # OpenVINO reads them in place
        with lock:
            return tuple(request.infer([inputs], share_inputs=True).to_tuple())

    return run


def torch_runner(module: "nn.Module", target: Target) -> Runner:
    import torch

    device = torch.device(target.device)
    module = module.eval().to(device)
    half = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}[target.precision]
    lock = threading.Lock()

    def run(inputs: Array) -> tuple[Array, ...]:
        tensor = torch.from_numpy(inputs)
        if device.type == "cuda":
            tensor = tensor.pin_memory().to(device, non_blocking=True)
        with (
            lock,
            torch.inference_mode(),
            torch.autocast(device.type, half, enabled=half is not None),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        ):
            return tuple(output.float().cpu().numpy() for output in module(tensor))

    return run
