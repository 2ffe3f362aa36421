"""The default decoder: every frame of a video in order, with its time. It never seeks."""

from collections.abc import Generator
from pathlib import Path

import av

from kgaa.errors import VideoError
from kgaa.storage.video.index import VideoIndex, frames_of, open_video

Decoded = Generator[tuple[float, av.VideoFrame], None, None]


def decode_with_pyav(path: Path, index: VideoIndex) -> Decoded:
    seconds = 0.0
    with open_video(path) as (file, stream):
        stream.codec_context.thread_type = "AUTO"
        for count, frame in enumerate(frames_of(file, stream)):
            if index.origin is None or frame.time is None:
                seconds = float(index.times[min(count, len(index.times) - 1)])
            else:
                seconds = max(seconds, frame.time - index.origin)
            if frame.is_corrupt:
                raise VideoError(
                    f"{path}: the picture is damaged at {seconds:.1f} s; copy or export it again"
                )
            yield seconds, frame
    if seconds < index.times[-1] - 0.5:
        raise VideoError(f"{path}: no frame after {seconds:.1f} s can be decoded; copy or export it again")
