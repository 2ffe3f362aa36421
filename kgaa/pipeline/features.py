"""The feature stage: a backbone on a video's windows."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from kgaa.errors import OptionError, check_range
from kgaa.pipeline.backbones import BACKBONES, backbone_for, kind_of
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.backbones.windows import Windows
from kgaa.pipeline.prefetch import ahead, in_order
from kgaa.pipeline.rows import SECOND, observed_until, rows_of
from kgaa.runtime.networks import Network, Pretrained
from kgaa.runtime.targets import Target
from kgaa.settings import Settings
from kgaa.storage.blocks import Row
from kgaa.types import MAX_FPS, Array, Features, Recipe, Video

MAX_RATE = 120
LEAST_COSINE = 0.995

_GPU_BATCH = 8


class FeatureStage:
    """Features of any number of videos. Weights are fetched on first use.

    A backbone that takes every frame reads each video at ``fps``, or else at its own frame rate.
    """

    def __init__(self, settings: Settings, rate: float | None = None, fps: float | None = None) -> None:
        check_range("rate", rate, MAX_RATE)
        check_range("fps", fps, MAX_FPS)
        self._reads_every_frame = kind_of(settings.backbone).reads_every_frame
        if fps and not self._reads_every_frame:
            raise OptionError("--fps applies only to the Inception backbones; for rows a second, use --rate")
        self._settings, self._rate, self._fps = settings, rate, fps
        self.computed = 0
        """How many rows have been computed, and not read from the cache."""

    @cached_property
    def backbone(self) -> Backbone:
        return backbone_for(self._settings)

    @cached_property
    def model(self) -> Pretrained:
        backbone = self.backbone
        return Pretrained(
            *(backbone.name, (backbone.name, backbone.weights), backbone.module, _agree, self._settings),
            halved=backbone.halved,
            int8=backbone.int8,
            streams=backbone.concurrency,
        )

    def __call__(self, video: Video, until: float | None = None) -> Features:
        end, windows, decoder = observed_until(video, until), self.windows(video.path), self._settings.decoder
        ends, recipe = windows.ends(end), windows.recipe(self.backbone.name, self.backbone.weights)
        keys, places = np.unique(windows.keys(ends, end), return_inverse=True)

        def choose() -> Target:
            with closing(windows.read(video.path, keys, decoder)) as candidates:
                return self.target_for(candidates)

        def compute(path: Path, keys: Array, target: Target) -> Generator[tuple[Row, list[str]], None, None]:
            with closing(ahead(windows.read(path, keys, decoder), 4 * _batch(target))) as ready:
                yield from self.encode(ready, target)

        rows = rows_of("features", video, iter([(recipe, self.model)]), choose)
        schedule = np.unique(windows.keys(windows.ends(video.duration), video.duration))
        columns, classes, computed = rows.get(schedule, keys, compute)
        self.computed += computed
        if len(keys) < len(ends):
            columns = {name: column[places] for name, column in columns.items()}
        return Features(columns["values"], ends / SECOND, columns["class_scores"], tuple(classes), recipe)

    def windows(self, path: Path | None = None) -> Windows:
        """Those of this video. With none, its own frame rate counts as 1."""
        if path and self._reads_every_frame and not self._fps:
            from kgaa.video.index import index_of

            return self.backbone.windows(self._rate, min(float(index_of(path).frame_rate), MAX_FPS))
        return self._usual_windows

    @cached_property
    def _usual_windows(self) -> Windows:
        return self.backbone.windows(self._rate, self._fps or 1.0)

    @property
    def recipe(self) -> Recipe:
        return self.windows().recipe(self.backbone.name, self.backbone.weights)

    @property
    def pinned(self) -> dict[str, str]:
        """The settings that make another process use this model, and never its stand-in."""
        name = self.backbone.name
        folder = Path(self._settings.backbone or name).expanduser()
        return {"backbone": str(folder.absolute()) if name not in BACKBONES and folder.is_dir() else name}

    def target_for(self, windows: Iterable[Array]) -> Target:
        return self.model.target_for(windows, lambda window: window[None])

    def encode(self, windows: Iterator[Array], target: Target) -> Iterator[tuple[Row, list[str]]]:
        """Every batch has one size, so that a row is the same whichever rows are computed with it."""

        def batches() -> Iterator[Callable[[], list[tuple[Row, list[str]]]]]:
            while group := list(islice(windows, _batch(target))):
                batch = np.stack(group + group[:1] * (_batch(target) - len(group)))
                yield partial(_rows, self.model.network(batch, target), batch, len(group))

        with closing(in_order(batches(), self.model.streams)) as results:
            yield from chain.from_iterable(results)


def embed_text(phrases: str | Iterable[str], settings: Settings) -> Array:
    if not (phrases := [phrases] if isinstance(phrases, str) else list(phrases)):
        raise OptionError("there is no phrase to embed; give one or more")
    backbone = backbone_for(settings)
    if (encode := backbone.text_encoder()) is None:
        raise OptionError(f"{backbone.name} has no text encoder; use --backbone siglip2")
    return encode(phrases)


def _rows(network: Network, batch: Array, count: int) -> list[tuple[Row, list[str]]]:
    values, scores, *_ = *network.run(batch), np.zeros((count, 0), np.float32)
    return [({"values": values[i], "class_scores": scores[i]}, network.labels) for i in range(count)]


def _batch(target: Target) -> int:
    return 1 if target.device == "cpu" else _GPU_BATCH


def _agree(outputs: tuple[Array, ...], expected: tuple[Array, ...]) -> bool:
    ours, theirs = outputs[0][0], expected[0][0]
    return bool(ours @ theirs >= LEAST_COSINE * np.linalg.norm(ours) * np.linalg.norm(theirs))
