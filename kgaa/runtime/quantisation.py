"""A converted video network in int8, and which windows that is fit for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgaa.privacy import quiet_openvino
from kgaa.types import Array

_LEAST_DETAIL = 3.0
"""In levels of 255. The steps of int8 are fixed, and too coarse for a dimmer or more blurred picture."""
_SCENES, _DISCS = 3, 600
_HEADROOM = 1.3


def is_detailed(window: Array) -> bool:
    return _detail(window) >= _LEAST_DETAIL


def hardest(window: Array) -> list[Array]:
    """Windows for a trial: the dimmest that int8 would be given, and one just too dim for it."""
    window = window if is_detailed(window) else _scene(window.shape, _SCENES)
    dimming = _LEAST_DETAIL / _detail(window)
    return [(window * min(share * dimming, 1)).round().astype(np.uint8) for share in (1.05, 0.9)]


def _detail(window: Array) -> float:
    """The mean difference between a pixel and the one beside it, on a sample of the lines."""
    return float(abs(np.diff(window[:, :, ::8].astype(np.int16), axis=3)).mean())


def quantise(model: Any, core: Any, shape: Sequence[int]) -> None:
    """Every convolution: the first, which reads the picture, and the others, which follow a ReLU.

    The ranges come from made-up scenes and not from the user's video, so that a row is the same whichever
    video came first.
    """
    openvino = quiet_openvino()
    ops = openvino.opset13
    convolutions = [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"]
    sources = list(dict.fromkeys(node.input_value(0) for node in convolutions))
    peaks = [ops.reduce_max(ops.absolute(source), np.array([0, 2, 3, 4]), True) for source in sources]
    measure = core.compile_model(
        openvino.Model(peaks, model.get_parameters()).clone(),
        "CPU",
        {"INFERENCE_PRECISION_HINT": openvino.Type.f32},
    )
    runs = [measure(_scene(shape, seed)).to_tuple() for seed in range(_SCENES)]

    def rounded(value: Any, *limits: Any, levels: int) -> Any:
        constants = (ops.constant(np.asarray(limit, np.float32)) for limit in limits)
        return ops.fake_quantize(value, *constants, levels).output(0)

    inputs = {}
    for source, *seen in zip(sources, *runs, strict=True):
        own = np.max(seen, axis=0) + 1e-12
        if source is sources[0]:  # the scenes run from black to white
            tops, low = own, -128 / 127
        else:  # a channel's range is mostly its layer's, since a real picture may stir what the scenes do not
            tops, low = _HEADROOM * own.max() * (own / own.max()).clip(0.05) ** 0.25, 0
        inputs[source] = rounded(source, low * tops, tops, low, 1, levels=256), tops
    for node in convolutions:
        shares, tops = inputs[node.input_value(0)]
        weights = node.input_value(1).get_node().data * tops
        top = abs(weights).max(axis=(1, 2, 3, 4), keepdims=True) * 127 / 126 + 1e-12
        if node is convolutions[0]:
            weights = _with_sums_kept(weights, top / 127)
        node.input(0).replace_source_output(shares)
        node.input(1).replace_source_output(rounded(ops.constant(weights), -top, top, -top, top, levels=255))
    model.validate_nodes_and_infer_types()


def _with_sums_kept(weights: Array, step: Array) -> Array:
    """Each rounding error goes to the next tap. Otherwise a filter for edges would answer to brightness."""
    totals = (weights / step).reshape(*weights.shape[:2], -1).cumsum(axis=2).round()
    return (np.diff(totals, prepend=0).reshape(weights.shape) * step).astype(np.float32)


def _scene(shape: Sequence[int], seed: int) -> Array:
    """A (1, frames, height, width, 3) window of drifting discs, with edges at all scales as in a real one."""
    from PIL import Image, ImageDraw

    rng, (_, frames, height, width, _) = np.random.default_rng(seed), shape
    radii = np.sort(2 / rng.uniform(0.02, 1, _DISCS))[::-1, None]
    places = rng.random((_DISCS, 2)) * (width, height)
    drifts = rng.normal(0, 2 * seed, 2) + rng.normal(0, seed, (_DISCS, 2))
    colours = (rng.uniform(0, 255, (_DISCS, 1)) + rng.normal(0, 40, (_DISCS, 3))).clip(0, 255).astype(int)
    pictures = [Image.new("RGB", (width, height)) for _ in range(frames)]
    for number, picture in enumerate(pictures):
        centres, pen = places + number * drifts, ImageDraw.Draw(picture)
        for box, colour in zip(np.hstack([centres - radii, centres + radii]), colours, strict=True):
            pen.ellipse(box.tolist(), tuple(colour.tolist()))
    return np.array(pictures)[None]
