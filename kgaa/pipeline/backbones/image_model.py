"""Any transformers image model, by its name or folder. A row is one whole frame."""

import re
from typing import Any, ClassVar

from kgaa.errors import ModelError
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.backbones.windows import FRAMES_A_SECOND, WholeFrames, Windows
from kgaa.runtime.mixed_precision import Halved
from kgaa.settings import Settings
from kgaa.storage.downloads import HUB_NAME, model_folder
from kgaa.storage.files import key_of
from kgaa.storage.hdf5 import Stored, read_or_compute

GRID = 4
"""Patches are pooled to this many cells a side, which keeps where things are."""


class ImageModel(Backbone):
    halved, concurrency = Halved.PRODUCTS, 2
    cells = GRID**2
    repository: ClassVar[str | None] = None
    """Where the weights are, if the backbone has a name of its own."""

    def __init__(self, name: str, settings: Settings) -> None:
        if settings.weights and not settings.weights.is_dir():
            raise ModelError(f"{settings.weights}: the weights of {name} are a folder; check --weights")
        source = str(settings.weights or self.repository or name)
        self._folder, self._cache = model_folder(source, "backbone", settings.cache), settings.cache
        is_named = self.repository or (re.fullmatch(HUB_NAME, name) and not self._folder.is_at(name))
        self.name = name if is_named else f"./{self._folder.path.resolve().name}"
        self.weights = self._folder.digest()

    def windows(self, rate: float | None, fps: float | None) -> Windows:
        def ask_processor() -> Stored:
            from kgaa.pipeline.backbones.architectures.image_model import input_size

            processor = self._folder.load("AutoImageProcessor")
            with self._folder.loading():
                return {}, {"size": input_size(processor), "resample": int(getattr(processor, "resample", 3))}

        _, how = read_or_compute(
            self._cache.keyed_file("models", key_of("frame", self.weights)), ask_processor
        )
        return WholeFrames(float(rate or FRAMES_A_SECOND), tuple(how["size"]), how["resample"])

    def module(self) -> tuple[Any, list[str]]:
        from kgaa.pipeline.backbones.architectures.image_model import FrameEncoder

        model, processor = (
            self._folder.model("AutoModel", ("pooler.",)),
            self._folder.load("AutoImageProcessor"),
        )
        with self._folder.loading():
            return FrameEncoder(model, processor, GRID), []
