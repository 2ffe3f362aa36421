"""A video's frames, for users' own code."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from kgaa.errors import VideoError, check_range
from kgaa.types import MAX_FPS, TIME_TOLERANCE, Array
from kgaa.video.index import index_of
from kgaa.video.sampling import all_frames, sample


def read_frames(file: Path, fps: float | None, decoder: str) -> Iterator[tuple[float, Array]]:
    check_range("fps", fps, MAX_FPS)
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
