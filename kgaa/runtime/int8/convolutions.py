"""A network of 3-D convolutions in int8."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgaa.privacy import quiet_openvino
from kgaa.runtime.int8.rounding import rounded, rounded_weights
from kgaa.runtime.int8.scenes import measured, scenes
from kgaa.types import Array

_HEADROOM = 1.3


def quantise(model: Any, core: Any, shape: Sequence[int]) -> None:
    """Every convolution: the first, which reads the picture, and the others, which follow a ReLU."""
    ops = quiet_openvino().opset13
    convolutions = [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"]
    sources = list(dict.fromkeys(node.input_value(0) for node in convolutions))
    peaks = [ops.reduce_max(ops.absolute(source), np.array([0, 2, 3, 4]), True) for source in sources]

    inputs = {}
    for source, seen in zip(sources, measured(peaks, model, core, scenes(shape)), strict=True):
        own = np.max(seen, axis=0) + 1e-12
        if source is sources[0]:  # the scenes run from black to white
            tops, low = own, -128 / 127
        else:  # a channel's range is mostly its layer's, since a real picture may stir what the scenes do not
            tops, low = _HEADROOM * own.max() * (own / own.max()).clip(0.05) ** 0.25, 0
        inputs[source] = rounded(source, low * tops, tops, low, 1), tops
    for node in convolutions:
        shares, tops = inputs[node.input_value(0)]
        weights = node.input_value(1).get_node().data * tops
        top = abs(weights).max(axis=(1, 2, 3, 4), keepdims=True) * 127 / 126 + 1e-12
        if node is convolutions[0]:
            weights = _with_sums_kept(weights, top / 127)
        node.input(0).replace_source_output(shares)
        node.input(1).replace_source_output(rounded_weights(weights, top))
    model.validate_nodes_and_infer_types()


def _with_sums_kept(weights: Array, step: Array) -> Array:
    """Each rounding error goes to the next tap. Otherwise a filter for edges would answer to brightness."""
    totals = (weights / step).reshape(*weights.shape[:2], -1).cumsum(axis=2).round()
    return (np.diff(totals, prepend=0).reshape(weights.shape) * step).astype(np.float32)
