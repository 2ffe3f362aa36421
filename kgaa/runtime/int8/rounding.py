"""The nodes from which OpenVINO learns that a product may run in int8."""

from typing import Any

import numpy as np

from kgaa.privacy import quiet_openvino
from kgaa.types import Array


def rounded(value: Any, *limits: Any, levels: int = 256) -> Any:
    """``limits`` are the lowest and the highest input, and what those two become."""
    ops = quiet_openvino().opset13
    constants = (ops.constant(np.asarray(limit, np.float32)) for limit in limits)
    return ops.fake_quantize(value, *constants, levels).output(0)


def rounded_weights(weights: Array, top: Array) -> Any:
    """``top`` is each output channel's largest size."""
    constant = quiet_openvino().opset13.constant(weights.astype(np.float32))
    return rounded(constant, -top, top, -top, top, levels=255)
