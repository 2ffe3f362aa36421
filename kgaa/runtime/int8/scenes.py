"""The windows that int8 is calibrated and tried on.

Calibration uses made-up scenes and not the user's video, so that a row is the same whichever video came
first.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from kgaa.privacy import quiet_openvino
from kgaa.types import Array

_LEAST_DETAIL = 3.0
"""In levels of 255. The steps of int8 are fixed, and too coarse for a dimmer or more blurred picture."""
_SCENES, _DISCS = 3, 600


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


def scenes(shape: Sequence[int]) -> list[Array]:
    return [_scene(shape, seed) for seed in range(_SCENES)]


def varied_frames(shape: Sequence[int]) -> Iterator[Array]:
    """Scenes of one frame, some of them dimmed or zoomed, since real pictures have plain areas too."""
    from PIL import Image

    for seed, (zoom, light) in enumerate(product((1, 3, 8), (1, 0.5))):
        picture = Image.fromarray(_scene(shape, seed)[0, 0])
        zoomed = picture.resize(picture.size, box=(0, 0, picture.width / zoom, picture.height / zoom))
        yield (np.array(zoomed) * light).astype(np.uint8)[None, None]


def measured(
    outputs: list[Any], model: Any, core: Any, windows: Iterable[Array]
) -> Iterator[tuple[Array, ...]]:
    """For each of these ``outputs`` of the model's nodes, its fp32 values on each of the ``windows``."""
    openvino = quiet_openvino()
    run = core.compile_model(
        openvino.Model(outputs, model.get_parameters()).clone(),
        "CPU",
        {"INFERENCE_PRECISION_HINT": openvino.Type.f32},
    )
    return zip(*[run(window).to_tuple() for window in windows], strict=True)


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
