"""decord as the decoder. It misreads some files and hides damage without an error, so it is watched."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import av
import numpy as np

from kgaa.errors import OptionError, VideoError
from kgaa.types import Array
from kgaa.video.index import VideoIndex
from kgaa.video.pyav_decoder import Decoded, decode_with_pyav

_RUN_BYTES = 200_000_000
_LONGEST_RUN = 64
_LARGEST_MEAN_DIFFERENCE = 3.0
"""In levels of 255. Two conversions of one picture to RGB differ by about 1."""


def decode_with_decord(path: Path, index: VideoIndex, _times: Array | None = None) -> Decoded:
    """decord's pictures. PyAV reads beside it, for the times, for damage, and to check each run's start."""

    def refusal(why: str) -> VideoError:
        return VideoError(f"{path}: decord would misread this file ({why}); use --decoder pyav")

    if why := _known_trouble(index):
        raise refusal(why)
    try:
        import decord
    except ImportError as error:
        raise OptionError(
            "--decoder decord needs an extra: in kgaa's folder, pip install '.[decord]'"
        ) from error

    decord.logging.set_level(decord.logging.QUIET)
    run = min(_LONGEST_RUN, max(1, _RUN_BYTES // (3 * index.shape.width * index.shape.height)))
    try:
        reader = decord.VideoReader(str(path.absolute()), fault_tol=0)
        if len(reader) != len(index.times):
            raise refusal(f"it counts {len(reader)} frames, not {len(index.times)}")
        with closing(decode_with_pyav(path, index)) as reference:
            for count, ((seconds, frame), picture) in enumerate(
                zip(reference, _in_runs(reader, run), strict=False)
            ):
                # decord turns pictures itself; undo that, so that both decoders give the stored picture.
                rgb = np.ascontiguousarray(index.shape.unturn(picture))
                if count % run == 0 and not _alike(rgb, frame.to_ndarray(format="rgb24")):
                    raise refusal(f"it gives the wrong picture at {seconds:.1f} s")
                yield seconds, av.VideoFrame.from_ndarray(rgb, format="rgb24")
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError) as error:
        raise refusal("it cannot decode it") from error


def _known_trouble(index: VideoIndex) -> str | None:
    if index.hidden_frames:
        return "it was trimmed, and holds frames that are not shown"
    if index.treatment:
        return f"it is {index.treatment}"
    if index.shape.mirrored:
        return "it is stored mirrored"
    if index.container not in ("mov", "matroska") and (index.container != "avi" or index.reordered):
        return "it keeps its place only in MP4, MOV, Matroska, and AVI without B-frames"
    return index.damage


def _in_runs(reader: Any, run: int) -> Iterator[Array]:
    """Every picture in order. Left alone, decord decodes the whole video into memory; rewinding stops it."""
    for first in range(0, len(reader), run):
        pictures = reader.get_batch(list(range(first, min(first + run, len(reader))))).asnumpy()
        reader.seek(0)
        yield from pictures


def _alike(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.abs(a.astype(np.int16) - b).mean() <= _LARGEST_MEAN_DIFFERENCE
