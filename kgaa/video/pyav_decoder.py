"""The default decoder: a video's frames in order, with its time. It never seeks."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream

from kgaa.errors import VideoError
from kgaa.types import TIME_TOLERANCE, Array
from kgaa.video.index import VideoIndex, frames_of, open_video

_ROUNDING = 1e-7
_SMALL_FRAME = 854 * 480

Decoded = Generator[tuple[float, av.VideoFrame], None, None]


def decode_with_pyav(path: Path, index: VideoIndex, times: Array | None = None) -> Decoded:
    """Every frame, or at least those on screen at the ``times``."""
    seconds = 0.0
    with open_video(path) as (file, stream):
        # Frame threads cost half as much again on small frames, and two cores are busy with the network.
        if (os.cpu_count() or 1) > 2 or index.shape.width * index.shape.height > _SMALL_FRAME:
            stream.codec_context.thread_type = "AUTO"
        packets = file.demux(stream)
        if (
            times is not None
            and index.origin is not None
            and stream.codec_context.name == "h264"
            and not index.treatment
        ):
            packets = _skipping(packets, stream, index, times)
        for count, frame in enumerate(frames_of(packets, stream)):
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


def _skipping(
    packets: Iterator[av.Packet], stream: VideoStream, index: VideoIndex, times: Array
) -> Iterator[av.Packet]:
    """Tell the decoder to drop each unwanted frame that no other refers to. H.264 marks those reliably."""
    wanted = np.zeros(len(index.times), bool)
    wanted[np.searchsorted(index.times, times + TIME_TOLERANCE + _ROUNDING, "right") - 1] = True
    wanted[np.searchsorted(index.times, times + TIME_TOLERANCE - _ROUNDING, "right") - 1] = wanted[-1] = True
    for packet in packets:
        seconds = float((packet.pts or 0) * (stream.time_base or 0)) - (index.origin or 0)
        needed = packet.pts is None or wanted[np.searchsorted(index.times, seconds + _ROUNDING) - 1]
        stream.codec_context.skip_frame = "DEFAULT" if needed else "NONREF"
        yield packet
