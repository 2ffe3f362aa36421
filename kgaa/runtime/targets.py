"""The devices, precisions and runtimes in which a pretrained network can run."""

import ctypes
import re
import sys
from dataclasses import dataclass
from functools import cache

from kgaa.errors import OptionError
from kgaa.runtime import openvino_runtime
from kgaa.settings import Settings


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


def targets(settings: Settings, quantisable: bool = False) -> list[Target]:
    """The ways to run a network, fastest first. Where there is a choice, the last is plain fp32 torch."""
    device, precision = choose_device(settings.device), settings.precision
    if device != "cpu" and settings.runtime == "openvino":
        raise OptionError("--runtime openvino runs on the CPU; add --device cpu, or leave it out")
    converted = device == "cpu" and settings.runtime != "torch"
    half = "fp16" if device != "cpu" else "bf16" if converted and openvino_runtime.has_bf16() else "fp32"
    if precision == "auto":
        precisions = ["int8"] * (quantisable and half == "bf16") + [half, "fp32"]
        fast = [Target(device, each, converted) for each in precisions]
        return list(dict.fromkeys([*fast, Target(device, "fp32")]))
    if device == "cpu" and precision not in ("fp32", half):
        what = "this processor" if converted else "on a CPU, --runtime torch"
        raise OptionError(f"{what} cannot run {precision}; use --precision auto or fp32")
    return [Target(device, precision, converted)]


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
