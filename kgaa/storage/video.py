"""Sampling a video by time. Frames are decoded in order, and only the wanted ones become RGB."""

from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from kgaa.storage.decord_decoder import decode_with_decord
from kgaa.storage.pyav_decoder import decode_with_pyav
from kgaa.storage.video_index import Shape, index_of
from kgaa.types import TIME_TOLERANCE, Array

DECODERS = {"pyav": decode_with_pyav, "decord": decode_with_decord}


def all_frames(path: Path, decoder: str) -> Generator[tuple[float, Array], None, None]:
    """Every frame with its time: upright, with square pixels."""
    index = index_of(path)
    painter = _Painter(index.shape, None)
    with closing(DECODERS[decoder](path, index)) as frames:
        for seconds, frame in frames:
            yield seconds, painter.rgb(frame)


def sample(
    path: Path, times: Iterable[float], decoder: str, short_side: int | None = None
) -> Generator[Array, None, None]:
    """The picture on screen at each of the rising ``times``, shrunk to ``short_side`` if that is given."""
    index = index_of(path)
    painter = _Painter(index.shape, short_side)
    with closing(DECODERS[decoder](path, index)) as frames:
        _, shown = next(frames)
        upcoming = next(frames, None)
        for seconds in times:
            while upcoming is not None and upcoming[0] <= seconds + TIME_TOLERANCE:
                shown = upcoming[1]
                upcoming = next(frames, None)
            yield painter.rgb(shown)


class _Painter:
    """Converts colour and scales in one pass."""

    def __init__(self, shape: Shape, short_side: int | None) -> None:
        scale = short_side / min(shape.width, shape.height) if short_side else 1
        self._shape = shape
        self._size = round(shape.width * scale), round(shape.height * scale)
        self._reformatter = VideoReformatter()

    def rgb(self, frame: av.VideoFrame) -> Array:
        converted = self._reformatter.reformat(frame, *self._size, format="rgb24", threads=1)
        return np.ascontiguousarray(self._shape.turn(converted.to_ndarray()))
