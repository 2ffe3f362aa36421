"""Post-training quantisation of a converted network to int8, by the kind of network."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kgaa.runtime.int8 import convolutions, linear_layers
from kgaa.runtime.int8.scenes import is_detailed
from kgaa.types import Array


class Quantisation(NamedTuple):
    apply: Callable[[Any, Any, Sequence[int]], None]
    """Rewrites an OpenVINO model, given the core and the shape of its window of RGB bytes."""
    suits: Callable[[Array], bool]
    """Whether a window may run in int8. Any other runs in bf16."""


CONVOLUTIONS = Quantisation(convolutions.quantise, is_detailed)
TRANSFORMER = Quantisation(linear_layers.quantise, lambda _: True)  # it normalises a dim picture's tokens too
