"""Optical flow as the benchmarks' features have it: OpenCV's TV-L1, on grey frames at their own size."""

from typing import Any

from kgaa.errors import OptionError
from kgaa.types import Array

_BOUND = 20
"""In pixels."""


def opencv() -> Any:
    try:
        import cv2.optflow
    except ImportError as error:
        raise OptionError(
            "optical flow needs OpenCV's contrib build and no other: in kgaa's folder, pip install '.[flow]'"
        ) from error
    return cv2


def grey_of(rgb: Array) -> Array:
    return opencv().cvtColor(rgb, opencv().COLOR_RGB2GRAY)


def scaled_flow(before: Array, after: Array) -> Array:
    """(height, width, 2) the motion to the right and downwards, from -1 to 1."""
    flow = opencv().optflow.DualTVL1OpticalFlow_create().calc(before, after, None)
    return flow.clip(-_BOUND, _BOUND) / _BOUND
