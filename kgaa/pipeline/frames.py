"""A video's frames, for users' own code."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from kgaa.errors import VideoError
from kgaa.pipeline.settings import MAX_FPS, StrPath, check_range, settings_from
from kgaa.storage.video.index import index_of
from kgaa.storage.video.sampling import all_frames, sample
from kgaa.types import TIME_TOLERANCE, Array


def read_frames(
    path: StrPath, fps: float | None = None, *, decoder: str | None = None
) -> Iterator[tuple[float, Array]]:
    """``(seconds, rgb)`` for every frame, or for the picture on screen ``fps`` times a second.

    Pictures are (height, width, 3) uint8, upright and with square pixels. Time starts at 0 s.
    A damaged video raises ``VideoError`` when the damage is reached.
    """
    check_range("fps", fps, MAX_FPS)
    file, decoder = Path(path), settings_from(decoder=decoder).decoder
    index = index_of(file)
    if fps is None:
        with closing(all_frames(file, decoder)) as frames:
            yield from ((seconds, picture(None)) for seconds, picture in frames)
    else:
        times = (np.arange(max(1, (index.duration - TIME_TOLERANCE) * fps)) / fps).tolist()
        with closing(sample(file, times, decoder)) as pictures:
            yield from zip(times, (picture(None) for picture in pictures), strict=True)
    if index.damage:
        raise VideoError(f"{file}: {index.damage} at {index.duration:.1f} s; export it again")
