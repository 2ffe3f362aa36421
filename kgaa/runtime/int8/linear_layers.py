"""A transformer's linear layers in int8: those that read a layer norm, which bounds their input.

They are about half of its arithmetic. The others meet a few very large activations, and stay in bf16.

Rounded as it stands, even a normalised token is too coarse, since a few channels are far larger than the
rest. So channels are centred, balanced against their weights (SmoothQuant, Xiao et al., 2023), and mixed by a
Hadamard matrix (as in QuaRot, Ashkboos et al., 2024), which leaves them nearly Gaussian. The weights undo all
three.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from kgaa.privacy import quiet_openvino
from kgaa.runtime.int8.rounding import rounded, rounded_weights
from kgaa.runtime.int8.scenes import measured, varied_frames
from kgaa.types import Array

_BLOCK = 256
"""Channels are mixed in blocks of this many, which costs little beside the layer."""
_FIRST = 4
"""The layer norms before this one are passed over: the rest of the network amplifies their errors."""
_DEVIATIONS = 6.0
"""The range of int8, in the scenes' standard deviations. Real pictures stray further than the scenes."""


def quantise(model: Any, core: Any, shape: Sequence[int]) -> None:
    readers = defaultdict(list)
    for node in filter(_is_normalised_linear, model.get_ordered_ops()):
        if math.prod(list(node.input_value(0).shape)[:-1]) > 1:  # a pooled token is too small a sample
            readers[node.input_value(0)].append(node)
    sources = list(readers)[_FIRST:]
    for source, seen in zip(sources, measured(sources, model, core, varied_frames(shape)), strict=True):
        _rewrite(source, readers[source], np.concatenate(seen).reshape(-1, source.shape[-1]))
    model.validate_nodes_and_infer_types()


def _is_normalised_linear(node: Any) -> bool:
    """Whether it multiplies (outputs, inputs) weights and a layer norm's scaled and shifted output."""
    if node.get_type_name() != "MatMul" or not node.get_attributes()["transpose_b"]:
        return False
    source, weights = (value.get_node() for value in node.input_values())
    for kind in ("Add", "Multiply"):
        if source.get_type_name() != kind:
            return False
        source = source.input_value(0).get_node()
    return (source.get_type_name(), weights.get_type_name()) == ("MVN", "Constant")


def _rewrite(source: Any, layers: list[Any], tokens: Array) -> None:
    """``layers`` all read ``source``, of which ``tokens`` is a sample."""
    ops, block = quiet_openvino().opset13, math.gcd(_BLOCK, tokens.shape[1])
    weights = [layer.input_value(1).get_node().data for layer in layers]
    mean, spread = tokens.mean(axis=0), tokens.std(axis=0) + 1e-6
    scale = np.sqrt(spread / (np.linalg.norm(np.concatenate(weights), axis=0) + 1e-6))
    scale *= np.sqrt(np.square(spread / scale).reshape(-1, block).mean(axis=1)).repeat(block)
    mixing = _hadamard(block)

    balanced = ops.add(ops.multiply(source, 1 / scale), -mean / scale)
    mixed = ops.matmul(ops.reshape(balanced, [-1, block], False), mixing, False, True)
    limits = -_DEVIATIONS * 128 / 127, _DEVIATIONS
    inputs = rounded(ops.reshape(mixed, list(source.shape), False), *limits, *limits)
    for layer, own in zip(layers, weights, strict=True):
        undoing = ((own * scale).reshape(-1, block) @ mixing).reshape(own.shape)
        product = ops.matmul(
            inputs, rounded_weights(undoing, abs(undoing).max(axis=1, keepdims=True) + 1e-12), False, True
        )
        bias = np.array(own @ mean, ndmin=len(source.shape))
        layer.output(0).replace(ops.add(product, bias).output(0))


def _hadamard(size: int) -> Array:
    """Sylvester's, for a power of two. It is its own inverse."""
    numbers = np.arange(size)
    return ((-1.0) ** np.bitwise_count(numbers[:, None] & numbers) / size**0.5).astype(np.float32)
