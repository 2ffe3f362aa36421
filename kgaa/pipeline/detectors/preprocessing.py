"""From a frame to a detector's input, as the model's own processor makes it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from kgaa.runtime.networks import Pretrained
from kgaa.runtime.targets import Target
from kgaa.settings import Settings
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import read_or_compute
from kgaa.types import Array, Recipe


class Preprocessor:
    """Pillow resizes where it can, since OpenVINO takes seconds to set that up. It always runs on the CPU."""

    def __init__(self, processor: Callable[[], Any], recipe: Recipe, pads: bool, settings: Settings) -> None:
        """A processor that ``pads`` before it resizes must do both itself."""
        self._processor, self._recipe, self._pads, self._settings = processor, recipe, pads, settings
        self._resizings: dict[tuple[int, ...], dict[str, Any]] = {}

    def __call__(self, rgb: Array) -> Array:
        if rgb.shape not in self._resizings:
            file = self._settings.cache.keyed_file(
                "models", key_of("resizing", self._recipe.weights, rgb.shape)
            )
            self._resizings[rgb.shape] = read_or_compute(file, lambda: ({}, self._resizing(rgb.shape)))[1]
        if how := self._resizings[rgb.shape]:
            rgb = _resized(rgb, **how)
        # A processor that pads branches on a tensor's value as it resizes, which torch.export cannot follow.
        target = Target("cpu", "fp32", converted=self._settings.runtime != "torch" and not self._pads)
        return self._preparation(resizes=not how).network(rgb, target).run(rgb)[0]

    def _resizing(self, shape: tuple[int, ...]) -> dict[str, Any]:
        """The size and filter with which Pillow gives the processor's picture, if there are such."""
        if self._pads:
            return {}
        noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        whole, rest = (
            self._preparation(resizes).plain(Target("cpu", "fp32")).run for resizes in (True, False)
        )
        (expected,) = whole(noise)
        for resample in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
            how: dict[str, Any] = {"size": expected.shape[:1:-1], "resample": int(resample)}
            (ours,) = rest(_resized(noise, **how))
            if ours.shape == expected.shape and abs(ours - expected).mean() < np.ptp(expected) / 1000:
                return how
        return {}

    def _preparation(self, resizes: bool) -> Pretrained:
        def build() -> tuple[Any, list[str]]:
            from kgaa.pipeline.detectors.modules import Preparation

            return Preparation(self._processor(), resizes), []

        name = f"the input of {self._recipe.model}"
        return Pretrained(
            name, ("processor", self._recipe.weights, resizes), build, np.allclose, self._settings
        )


def _resized(rgb: Array, size: Sequence[int], resample: int) -> Array:
    return np.array(Image.fromarray(rgb).resize((size[0], size[1]), resample))
