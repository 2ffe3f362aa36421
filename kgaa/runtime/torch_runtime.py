"""Running a pretrained network on torch: on a GPU, and as the reference for the fast paths."""

import sys
import threading

import numpy as np
import torch
from torch import nn

from kgaa.errors import OptionError
from kgaa.runtime.openvino_runtime import Runner
from kgaa.runtime.targets import Target
from kgaa.types import Array


def torch_runner(module: nn.Module, target: Target) -> Runner:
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
