"""The feature networks that ``--backbone`` names: their weights, their modules and their windows."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kgaa.errors import ModelError
from kgaa.models.flow import opencv
from kgaa.pipeline.networks import Pretrained
from kgaa.pipeline.pretrained import default_or_stand_in
from kgaa.pipeline.settings import Settings
from kgaa.pipeline.windows import WINDOW, CentredWindows, FlowWindows, Windows
from kgaa.storage.downloads import download, hub_folder, pretrained
from kgaa.storage.files import key_of
from kgaa.storage.weights import read_state
from kgaa.types import Array, Recipe

DEFAULT_BACKBONE = "i3d-r50"
RGB, TWO_STREAM = INCEPTIONS = "i3d-inception", "i3d-inception-two-stream"
LEAST_COSINE = 0.995


def windows_of(backbone: str | None, rate: float | None, fps: float | None) -> Windows:
    """Inception reads the video at ``fps``, and by default gives a row for each frame."""
    if backbone not in INCEPTIONS:
        return Windows(float(rate or 1 / WINDOW))
    assert fps is not None
    fps = round(float(fps), 9)  # so that a recipe gives back the rate that made it
    return (FlowWindows if backbone == TWO_STREAM else CentredWindows)(float(rate or fps), fps)


def recipe_of(backbone: str, weights: str, windows: Windows) -> Recipe:
    return Recipe(backbone, weights, windows.description, windows.rate, windows.span)


class Backbone:
    """Weights are fetched on first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @property
    def name(self) -> str:
        return self._source[0]

    @cached_property
    def digests(self) -> list[str]:
        return [self._settings.cache.digest(path) for path in self._source[1]]

    @property
    def weights(self) -> str:
        return key_of(self.digests) if self.digests[1:] else self.digests[0]

    @cached_property
    def model(self) -> Pretrained:
        def build() -> tuple[Any, list[str]]:
            module = self.module()
            return module, module.classes

        identity = self.name, self.weights
        return Pretrained(
            self.name, identity, build, _agree, self._settings, quantisable=self.name != TWO_STREAM
        )

    def module(self) -> Any:
        """The plain torch network."""
        from kgaa.models.i3d import KINETICS_CLASSES, imagenet_i3d, kinetics_i3d
        from kgaa.models.inception import InceptionI3D

        name, paths = self._source
        states = map(read_state, paths)
        try:
            if name in INCEPTIONS:
                return InceptionI3D(KINETICS_CLASSES, *states)
            return (kinetics_i3d if name == DEFAULT_BACKBONE else imagenet_i3d)(*states)
        except RuntimeError as error:
            files = " and ".join(map(str, paths))
            raise ModelError(
                f"{files}: these are not weights of {name}; check --weights and --backbone"
            ) from error

    @cached_property
    def _source(self) -> tuple[str, list[Path]]:
        named = self._settings.backbone or (DEFAULT_BACKBONE if self._settings.weights else None)
        return default_or_stand_in("backbone", named, DEFAULT_BACKBONE, self._fetch)

    def _fetch(self, name: str) -> list[Path]:
        """A file named with ``--weights`` is the RGB stream's. The flow stream's lies beside it."""
        given, cache = self._settings.weights, self._settings.cache
        if name == TWO_STREAM:
            opencv()
        entries = [pretrained()[each] for each in (INCEPTIONS if name == TWO_STREAM else [name])]
        if given:
            paths = [(given if given.is_dir() else given.parent) / entry["file"] for entry in entries]
            paths[0] = paths[0] if given.is_dir() else given
            if absent := [path for path in paths if not path.is_file()]:
                raise ModelError(f"{absent[0]}: there is no such file; check --weights")
            return paths
        return [
            hub_folder(entry["hub"], cache) / entry["file"]
            if "hub" in entry
            else download(entry["url"], cache, read_state, self._settings.progress, entry.get("sha256"))
            for entry in entries
        ]


def _agree(outputs: tuple[Array, ...], expected: tuple[Array, ...]) -> bool:
    ours, theirs = outputs[0][0], expected[0][0]
    return bool(ours @ theirs >= LEAST_COSINE * np.linalg.norm(ours) * np.linalg.norm(theirs))
