"""OpenVINO, which runs the pretrained networks on a CPU: converting a module, and running the result."""

import io
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from kgaa.errors import cause
from kgaa.privacy import quiet_openvino
from kgaa.runtime.quantisation import quantise
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

Runner = Callable[[Array], tuple[Array, ...]]

_PRODUCTS = {"Convolution", "GroupConvolution", "MatMul", "ScaledDotProductAttention"}
_HARMLESS = {"Add", "Gelu", "MaxPool", "Relu", "Reshape", "Softmax", "Transpose"}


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


def _config(precision: str, mixed: bool) -> dict[str, Any]:
    types = quiet_openvino().Type
    hint = types.f32 if precision == "fp32" else types.dynamic if mixed else types.bf16
    limit = {"INFERENCE_NUM_THREADS": thread_limit()} if thread_limit() else {}
    # Pinned threads would fight the decoder's thread for one core while another is idle.
    return {"INFERENCE_PRECISION_HINT": hint, "ENABLE_CPU_PINNING": False, **limit}


def convert(module: "nn.Module", example: Array, precision: str, mixed: bool) -> Array:
    """A torch module compiled for inputs like ``example``, as bytes.

    With ``mixed`` precision, as for a detector, only the matrix products are in half precision.
    """
    from kgaa.runtime.export import exported

    stream = io.BytesIO()
    with _failing():
        model = exported(module, example)
        if mixed and precision == "bf16":
            _halve_products(model)
        if precision == "int8":
            quantise(model, _core(), example.shape)
        _core().compile_model(model, "CPU", _config(precision, mixed)).export_model(stream)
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


def _halve_products(model: Any) -> None:
    """Put the products in bf16, with the biases and activations that follow them, as torch's autocast would.

    bf16 has 256 steps between one power of two and the next, too few for a place in a picture. So box
    arithmetic, normalisation and a transformer's running sum stay in fp32.
    """
    openvino = quiet_openvino()
    full, half = openvino.Type.f32, openvino.Type.bf16

    def is_bias(node: Any) -> bool:
        return node.get_type_name() == "Constant" and sum(side > 1 for side in node.shape) <= 1

    for node in model.get_ordered_ops():
        ports = [port for port in node.inputs() if port.get_element_type() in (full, half)]
        fed = [port for port in ports if not is_bias(port.get_source_output().get_node())]
        follows = node.get_type_name() in _HARMLESS and {port.get_element_type() for port in fed} == {half}
        wanted = half if follows or node.get_type_name() in _PRODUCTS else full
        for port in ports:
            if port.get_element_type() != wanted:
                port.replace_source_output(
                    openvino.opset13.convert(port.get_source_output(), wanted).output(0)
                )
        node.validate_and_infer_types()


def runner(converted: Array, precision: str, mixed: bool) -> Runner:
    blob = quiet_openvino().Tensor(converted, shared_memory=True)
    with _failing():
        request = _core().import_model(blob, "CPU", _config(precision, mixed)).create_infer_request()
    lock = threading.Lock()

    def run(inputs: Array, _weights: Array = converted) -> tuple[Array, ...]:  # OpenVINO reads them in place
        with lock:
            return tuple(request.infer([inputs], share_inputs=True).to_tuple())

    return run
