"""Sampling a video by time. Frames are decoded in order, and only the wanted ones become RGB."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from kgaa.types import TIME_TOLERANCE, Array, Picture
from kgaa.video.decord_decoder import decode_with_decord
from kgaa.video.index import index_of
from kgaa.video.pyav_decoder import decode_with_pyav
from kgaa.video.rgb import RgbConverter

DECODERS = {"pyav": decode_with_pyav, "decord": decode_with_decord}


def all_frames(
    path: Path, decoder: str, times: Array | None = None
) -> Generator[tuple[float, Picture], None, None]:
    """Every frame with its time. Given ``times``, frames that are not on screen at any may be left out."""
    index = index_of(path)
    converter = RgbConverter(index.shape)
    with closing(DECODERS[decoder](path, index, times)) as frames:
        for seconds, frame in frames:
            yield seconds, converter.picture(frame)


def sample(path: Path, times: Sequence[float] | Array, decoder: str) -> Generator[Picture, None, None]:
    """The picture on screen at each of the rising ``times``."""
    with closing(all_frames(path, decoder, np.asarray(times))) as frames:
        _, shown = next(frames)
        upcoming = next(frames, None)
        for seconds in times:
            while upcoming is not None and upcoming[0] <= seconds + TIME_TOLERANCE:
                shown = upcoming[1]
                upcoming = next(frames, None)
            yield shown
