"""Which nodes of a converted network run in bf16.

bf16 has 256 steps between one power of two and the next, too few for a place in a picture or for a
transformer's running sum.
"""

from enum import Enum, auto
from typing import Any

from kgaa.privacy import quiet_openvino

_PRODUCTS = {"Convolution", "GroupConvolution", "MatMul", "ScaledDotProductAttention"}
_HARMLESS = {"Add", "Gelu", "MaxPool", "Relu", "Reshape", "Softmax", "Transpose"}


class Halved(Enum):
    EVERYTHING = auto()
    LAYERS = auto()
    """The matrix products, with the biases and activations that follow them, as in torch's autocast."""
    PRODUCTS = auto()
    """The matrix products alone, and not the first, which reads the picture."""


def halve(model: Any, halved: Halved) -> None:
    """Set the types in a model that OpenVINO will run as it stands. Products in int8 are left alone."""
    openvino = quiet_openvino()
    full, half = openvino.Type.f32, openvino.Type.bf16
    nodes = model.get_ordered_ops()
    products = [node for node in nodes if node.get_type_name() in _PRODUCTS and not _is_quantised(node)]
    chosen, harmless = (set(products), _HARMLESS) if halved is Halved.LAYERS else (set(products[1:]), set())

    for node in nodes:
        ports = [port for port in node.inputs() if port.get_element_type() in (full, half)]
        fed = [port for port in ports if not _is_bias(port.get_source_output().get_node())]
        follows = node.get_type_name() in harmless and {port.get_element_type() for port in fed} == {half}
        wanted = half if follows or node in chosen else full
        for port in ports:
            if port.get_element_type() != wanted:
                converted = openvino.opset13.convert(port.get_source_output(), wanted)
                port.replace_source_output(converted.output(0))
        node.validate_and_infer_types()


def _is_bias(node: Any) -> bool:
    return node.get_type_name() == "Constant" and sum(side > 1 for side in node.shape) <= 1


def _is_quantised(node: Any) -> bool:
    return node.input_value(0).get_node().get_type_name() == "FakeQuantize"
