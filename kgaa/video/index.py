"""What a video holds, learnt from its packets and its first frame: times, shape and damage."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from kgaa.errors import VideoError, cause
from kgaa.storage.files import signature
from kgaa.types import Array

MAX_HOURS = 48
MAX_SIDE = 16384
MAX_ASPECT = 32

_LISTS_OF_FILES = {"concat", "dash", "hls", "image2", "imf"}
_STATE_THEIR_LENGTH = {"mov", "matroska", "flv"}
_SHORTFALL_SECONDS = 0.5
_CLOCK_RESET_SECONDS = 1.0
_PQ, _HLG = 16, 18
_DEFAULT_STREAM_PIXELS = 5_000_000
"""What it counts for, as in the ffmpeg program, that a stream is marked as the default."""


@dataclass(frozen=True)
class Shape:
    """How a stored picture becomes an upright one with square pixels."""

    width: int
    height: int
    """The size before turning."""
    transpose: bool
    flip_x: bool
    flip_y: bool
    tilt: float = 0
    """Degrees clockwise, where the picture is turned by no multiple of 90."""

    @property
    def mirrored(self) -> bool:
        return self.transpose ^ self.flip_x ^ self.flip_y

    def turn(self, picture: Array) -> Array:
        return self._flip(self._transpose(picture))

    def unturn(self, picture: Array) -> Array:
        return self._transpose(self._flip(picture))

    def _transpose(self, picture: Array) -> Array:
        return picture.transpose(1, 0, 2) if self.transpose else picture

    def _flip(self, picture: Array) -> Array:
        return picture[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


@dataclass(frozen=True, eq=False)
class VideoIndex:
    times: Array
    """When each frame is shown, from 0 s."""
    duration: float
    origin: float | None
    """The first frame's timestamp; None if frames' timestamps are missing or may be in decoding order."""
    hidden_frames: int
    """Frames that are stored but not shown, as after trimming without re-encoding."""
    shape: Shape
    damage: str | None
    container: str
    reordered: bool
    """Whether the stream may hold B-frames."""
    treatment: str
    """What is done to this video's pictures that plain decoding would not do. Mostly nothing."""
    frame_rate: Fraction
    """The nominal one, at which an editing program counts the frames."""
    timecode: str | None
    """The first frame's, if the file states it."""


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open a local file's main video stream. FFmpeg's errors become ``VideoError``."""
    if not path.is_file():
        what = "this is not a file" if path.exists() else "there is no such file"
        raise VideoError(f"{path}: {what}; check the path")
    if path.stat().st_size == 0:
        raise VideoError(f"{path}: the file is empty; copy or record it again")
    try:
        options = {"protocol_whitelist": "file"}
        with av.open(f"file:{path.absolute()}", container_options=options) as file:
            if file.format.name in _LISTS_OF_FILES or file.format.name.endswith("_pipe"):
                raise VideoError(f"{path}: this is a playlist or a still picture; give a video file")
            yield file, main_stream(file, path)
    except av.FFmpegError as error:
        raise VideoError(
            f"{path}: damaged or not a video ({cause(error)}); copy or export it again"
        ) from error


def main_stream(file: InputContainer, name: Path | str) -> VideoStream:
    moving = [each for each in file.streams.video if not each.disposition & each.disposition.attached_pic]
    stream = max(moving, key=_rank, default=None)
    if stream is None:
        raise VideoError(f"{name}: it has no video stream; give a video file")
    if stream.codec_context is None:
        raise VideoError(f"{name}: there is no decoder for its codec; convert it to H.264")
    if max(stream.codec_context.width, stream.codec_context.height) > MAX_SIDE:
        raise VideoError(f"{name}: its picture is over the limit of {MAX_SIDE} pixels a side; shrink it")
    return stream


def _rank(stream: VideoStream) -> int:
    if stream.codec_context is None:
        return -1
    marked = bool(stream.disposition & stream.disposition.default)
    return stream.codec_context.width * stream.codec_context.height + _DEFAULT_STREAM_PIXELS * marked


def frames_of(packets: Iterator[av.Packet], stream: VideoStream) -> Iterator[av.VideoFrame]:
    for packet in packets:
        if packet.size or packet.pts is None:  # an empty packet with a time says that the picture stays
            yield from stream.decode(packet)


def index_of(path: Path) -> VideoIndex:
    return _index_of(path, signature(path) if path.exists() else None)


@lru_cache(maxsize=4)
def _index_of(path: Path, _signature: object) -> VideoIndex:
    with open_video(path) as (file, stream):
        _check_length(path, float((stream.duration or 0) * (stream.time_base or 0)))
        first = next(frames_of(file.demux(stream), stream), None)
        if first is None:
            raise VideoError(f"{path}: no frame can be decoded; copy or export it again")
        shape = shape_of(first, float(stream.sample_aspect_ratio or 1), path)
        container, reordered = _container(file), stream.codec_context.has_b_frames
        rate = _frame_rate(stream)
        tags = [stream.metadata, file.metadata, *(each.metadata for each in file.streams)]
        timecode = next((v for each in tags for k, v in each.items() if k.lower() == "timecode"), None)
        treatments = {
            "HDR": is_hdr(first),
            "interlaced": first.interlaced_frame,
            "tilted": shape.tilt,
            "one of several streams": stream != file.streams.best("video"),
        }
    with open_video(path) as (file, stream):
        packets, damage = _scan(file, stream)
    if not len(packets):
        raise VideoError(f"{path}: {damage or 'it has no frames'}; copy or export it again")

    stamps, lengths, hidden = packets.T
    if first.time is None or np.isnan(stamps).any():
        origin, shown = None, hidden == 0
        stamps = np.cumsum(lengths) - lengths
    elif reordered and np.all(np.diff(stamps) >= 0):
        origin, shown = None, hidden == 0
    else:
        origin, shown = first.time, (hidden == 0) & (stamps > first.time - 1e-6)
    start = stamps[shown].min()
    duration = round(float((stamps + lengths)[shown].max() - start), 6)
    _check_length(path, duration)
    return VideoIndex(
        np.sort(stamps[shown]) - start,
        duration,
        origin,
        int((~shown).sum()),
        shape,
        damage,
        container,
        reordered,
        ", ".join(name for name, applies in treatments.items() if applies),
        rate,
        timecode,
    )


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise VideoError(f"{path}: {seconds / 3600:.0f} hours is over the limit of {MAX_HOURS}; split it")


def _scan(file: InputContainer, stream: VideoStream) -> tuple[Array, str | None]:
    """Each sound packet's (timestamp, length, hidden), and why the packets ended early, if they did."""
    tick = float(stream.time_base or 0)
    usual_length = 1 / float(_frame_rate(stream))
    rows: list[tuple[float, float, bool]] = []
    reached, clock, damage = 0.0, -np.inf, None
    try:
        for packet in file.demux():
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float(packet.time_base) * (packet.pts + (packet.duration or 0)))
            if packet.stream is not stream or not packet.size:
                continue
            if packet.is_corrupt:
                damage = "it is cut off or damaged"
                break
            if packet.dts is not None:
                if packet.dts * tick < clock - _CLOCK_RESET_SECONDS:
                    damage = "its timestamps start over"
                    break
                clock = packet.dts * tick
            stamp = np.nan if packet.pts is None else packet.pts * tick
            rows.append((stamp, (packet.duration or 0) * tick or usual_length, packet.is_discard))
    except av.FFmpegError as error:
        damage = f"it is damaged ({cause(error)})"

    container = _container(file)
    if container == "avi":  # FFmpeg shortens a cut-off AVI's duration, but not its frame count
        promised = stream.frames * tick
    else:
        promised = (file.duration or 0) / av.time_base if container in _STATE_THEIR_LENGTH else 0
    if damage is None and reached < promised - _SHORTFALL_SECONDS:
        damage = f"it should last {promised:.1f} s but is cut off"
    return np.array(rows, np.float64), damage


def _frame_rate(stream: VideoStream) -> Fraction:
    rate = stream.guessed_rate
    return Fraction(rate.numerator, rate.denominator) if rate else Fraction(25)


def _container(file: InputContainer) -> str:
    return file.format.name.split(",")[0]


def shape_of(frame: av.VideoFrame, pixel_aspect: float, name: Path | str) -> Shape:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    across, down = (c, b) if transpose else (a, d)
    width = min(max(round(frame.width * pixel_aspect), 1), MAX_SIDE)
    if not 1 / MAX_ASPECT <= width / frame.height <= MAX_ASPECT:
        raise VideoError(f"{name}: its picture is thinner than the limit of {MAX_ASPECT}:1; crop or pad it")
    degrees = math.degrees(math.atan2(b, a))
    if 1 < degrees % 90 < 89 and a * d > b * c:
        return Shape(width, frame.height, False, False, False, degrees)
    return Shape(width, frame.height, transpose, across < 0, down < 0)
