"""The devices and precisions in which a pretrained network can run, and running it on torch."""

import ctypes
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from kgaa.errors import OptionError
from kgaa.models import openvino_runtime
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

Runner = Callable[[Array], tuple[Array, ...]]


@dataclass(frozen=True)
class Target:
    device: str
    precision: str
    converted: bool = False
    """Whether OpenVINO runs it, and not torch."""


def choose_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise OptionError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    if device == "auto":
        return "cuda" if _gpus() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= _gpus():
        raise OptionError(f"there is no device {device}: torch finds {_gpus()} GPUs; use --device cpu")
    return device


def devices(device: str) -> list[str]:
    """The devices that a batch is spread over: those listed with commas, or else every GPU."""
    if device in ("auto", "cuda") and _gpus() > 1:
        return [f"cuda:{number}" for number in range(_gpus())]
    return [choose_device(each.strip()) for each in device.split(",")]


def targets(device: str, precision: str, quantisable: bool = False) -> list[Target]:
    """The ways to run a network, fastest first. Where there is a choice, the last is plain fp32 torch."""
    device = choose_device(device)
    half = "fp16" if device != "cpu" else "bf16" if openvino_runtime.has_bf16() else "fp32"
    if precision == "auto":
        precisions = ["int8"] * (quantisable and half == "bf16") + [half, "fp32"]
        fast = [Target(device, each, device == "cpu") for each in precisions]
        return list(dict.fromkeys([*fast, Target(device, "fp32")]))
    if device == "cpu" and precision not in ("fp32", half):
        raise OptionError(f"this processor cannot run {precision}; use --precision auto or fp32")
    return [Target(device, precision, device == "cpu")]


def machine(device: str) -> list[str] | None:
    """What decides how a device rounds: its model, and the version of the library that drives it."""
    if device == "cpu":
        return openvino_runtime.build()
    import torch

    return [torch.__version__, torch.cuda.get_device_name(device)]


@cache
def _gpus() -> int:
    try:  # no driver means no GPU, and finding that out through torch takes a second
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def torch_runner(module: "nn.Module", target: Target) -> Runner:
    import torch

    device = torch.device(target.device)
    module = module.eval().to(device)
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(target.precision)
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

    largest = sys.maxsize

    def in_parts(inputs: Array) -> tuple[Array, ...]:
        """After running out of memory, this batch and all later ones go in smaller parts."""
        nonlocal largest
        while True:
            try:
                if len(inputs) <= largest:
                    return run(inputs)
                parts = [run(inputs[first : first + largest]) for first in range(0, len(inputs), largest)]
                return tuple(map(np.concatenate, zip(*parts, strict=True)))
            except torch.OutOfMemoryError as error:
                if min(largest, len(inputs)) == 1:
                    raise OptionError(
                        f"{device} has run out of memory; free it, or use --device cpu"
                    ) from error
                largest = min(largest, len(inputs)) // 2

    return in_parts
