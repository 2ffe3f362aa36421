"""Sampling a video by time. Frames are decoded in order, and only the wanted ones become RGB."""

from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

from kgaa.storage.decord_decoder import decode_with_decord
from kgaa.storage.painting import Painter
from kgaa.storage.pyav_decoder import decode_with_pyav
from kgaa.storage.video_index import index_of
from kgaa.types import TIME_TOLERANCE, Array

DECODERS = {"pyav": decode_with_pyav, "decord": decode_with_decord}


def all_frames(path: Path, decoder: str) -> Generator[tuple[float, Array], None, None]:
    """Every frame with its time: upright, with square pixels."""
    index = index_of(path)
    painter = Painter(index.shape, None)
    with closing(DECODERS[decoder](path, index)) as frames:
        for seconds, frame in frames:
            yield seconds, painter.rgb(frame)


def sample(
    path: Path, times: Iterable[float], decoder: str, short_side: int | None = None
) -> Generator[Array, None, None]:
    """The picture on screen at each of the rising ``times``, shrunk to ``short_side`` if that is given."""
    index = index_of(path)
    painter = Painter(index.shape, short_side)
    with closing(DECODERS[decoder](path, index)) as frames:
        _, shown = next(frames)
        upcoming = next(frames, None)
        for seconds in times:
            while upcoming is not None and upcoming[0] <= seconds + TIME_TOLERANCE:
                shown = upcoming[1]
                upcoming = next(frames, None)
            yield painter.rgb(shown)
