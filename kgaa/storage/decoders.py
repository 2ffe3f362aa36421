"""The two decoders. Each gives every frame of a video in order, with its time, and never seeks."""

from collections.abc import Generator
from pathlib import Path

import av
import numpy as np

from kgaa.errors import OptionError, VideoError, cause
from kgaa.storage.video_index import VideoIndex, open_video

Decoded = Generator[tuple[float, av.VideoFrame], None, None]

_LARGEST_MEAN_DIFFERENCE = 4.0
"""In levels of 255. Two conversions of one picture to RGB differ by about 1."""


def decode_with_pyav(path: Path, index: VideoIndex) -> Decoded:
    seconds = 0.0
    with open_video(path) as (file, stream):
        stream.thread_type = "AUTO"
        for count, frame in enumerate(file.decode(stream)):
            if index.origin is None or frame.pts is None:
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


def decode_with_decord(path: Path, index: VideoIndex) -> Decoded:
    """decord misreads some files without an error, so it is held to the index and to PyAV's first frame."""

    def refusal(why: str) -> VideoError:
        return VideoError(f"{path}: decord would misread this file ({why}); use --decoder pyav")

    if index.hidden_frames:
        raise refusal("it was trimmed without re-encoding")
    if index.damage:
        raise refusal(index.damage)
    try:
        import decord
    except ImportError as error:
        raise OptionError(
            "--decoder decord needs the extra: pip install '.[decord]' in kgaa's folder"
        ) from error

    expected = next(decode_with_pyav(path, index))[1].to_ndarray(format="rgb24").astype(np.int16)
    decord.logging.set_level(decord.logging.QUIET)
    try:
        reader = decord.VideoReader(str(path.absolute()), fault_tol=0)
        if len(reader) != len(index.times):
            raise refusal(f"it counts {len(reader)} frames, not {len(index.times)}")
        for count, seconds in enumerate(index.times.tolist()):
            # decord turns pictures itself; undo that, so that both decoders give the stored picture.
            rgb = index.shape.unturn(reader.next().asnumpy())
            if count == 0 and (
                rgb.shape != expected.shape or np.abs(expected - rgb).mean() > _LARGEST_MEAN_DIFFERENCE
            ):
                raise refusal("its first picture has the wrong colours or orientation")
            yield seconds, av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration) as error:
        raise refusal(f"it fails with {type(error).__name__}: {cause(error)[-80:]}") from error


DECODERS = {"pyav": decode_with_pyav, "decord": decode_with_decord}
