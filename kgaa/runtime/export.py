"""From a torch module to an OpenVINO model, through ``torch.export``."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from kgaa.imports import quickly
from kgaa.privacy import quiet_openvino
from kgaa.types import Array


def _logit(x: Tensor, eps: float = 0.0) -> Tensor:
    x = x.clamp(eps, 1 - eps)
    return torch.log(x / (1 - x))


def _running(extreme: Callable[..., Any]) -> Callable[[Tensor, int], Any]:
    """``cummax`` from ``max``, and ``cummin`` from ``min``. It is quadratic, which a prompt allows."""

    def running(x: Tensor, dim: int) -> Any:
        places = torch.arange(x.shape[dim], device=x.device)
        prefixes = x.movedim(dim, -1)[..., torch.minimum(places[:, None], places)]
        return tuple(part.movedim(-1, dim) for part in extreme(prefixes, -1))

    return running


_REWRITES: dict[Any, Callable[..., Any]] = {
    torch.special.logit: _logit,
    torch.cummax: _running(torch.max),
    torch.cummin: _running(torch.min),
    torch.isin: lambda elements, among: (elements[..., None] == among.flatten()).any(-1),
}
"""The operations of Grounding DINO that OpenVINO lacks, in terms of those that it has."""


class _Rewriting(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _REWRITES.get(func, func)(*args, **(kwargs or {}))


class _Rewritten(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        with _Rewriting():
            return self.module(x)


def exported(module: nn.Module, example: Array) -> Any:
    """For inputs of ``example``'s shape. Its values are never read, so they cannot become constants."""
    openvino = quiet_openvino()
    with _quietly(), quickly(), torch.no_grad():
        program = torch.export.export(_Rewritten(module).eval(), (torch.from_numpy(example),), strict=False)
        try:
            return openvino.convert_model(program, input=[example.shape])
        except (
            openvino.frontend.OpConversionFailure
        ):  # it knows all of core ATen, but only the usual composites
            table = torch.export.default_decompositions()
            table.pop(torch.ops.aten.scaled_dot_product_attention.default)
            return openvino.convert_model(program.run_decompositions(table), input=[example.shape])


@contextmanager
def _quietly() -> Iterator[None]:
    """A failed export prints its whole graph.

    OpenVINO also takes the root logger over, and gives it back only if it succeeds. That would silence the
    notice of its failure, and all of the host program's.
    """
    root = logging.root
    disabled, level, handlers, filters = root.manager.disable, root.level, root.handlers[:], root.filters[:]
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        root.handlers, root.filters = handlers, filters
        root.setLevel(level)
        logging.disable(disabled)
