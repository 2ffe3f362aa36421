"""Pictures that are in no file: a camera's, a network stream's, or the caller's own."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from kgaa.errors import OptionError, VideoError, cause
from kgaa.types import Array, Picture
from kgaa.video.index import frames_of, main_stream, shape_of
from kgaa.video.rgb import RgbConverter

log = logging.getLogger("kgaa")

_CAMERA = re.compile(r"\d+|/dev/(video\d+|v4l/.+)|video=.+")
_NETWORK = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,udp,rtp,rtmp,rtmps,srt,crypto",
    "analyzeduration": "500000",
}
_DRIFT = 0.001
"""How much slower than ours a camera's clock may run without its frames counting as late."""
_RETRY_SECONDS = 0.5
_STALE_SECONDS, _WAITED_SECONDS = 1.0, 0.01


class Frame(NamedTuple):
    seconds: float
    picture: Picture
    taken_at: float
    """By ``time.monotonic``: when it would have come, had it been as prompt as the promptest."""


def picture_of(rgb: Array) -> Picture:
    """It is copied, so the caller may fill the array again."""
    if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,) and rgb.size):
        found = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise OptionError(f"the frame is {found}; give RGB as a (height, width, 3) uint8 array")
    frame = av.VideoFrame.from_ndarray(rgb.copy(), format="rgb24")
    return RgbConverter(shape_of(frame, 1, "the frame")).picture(frame)


def is_feed(source: str) -> bool:
    """What only looks like an address counts too, so that no error quotes a password as a file's name."""
    return "://" in source or bool(_CAMERA.fullmatch(source) or ("@" in source and not Path(source).exists()))


def safe_name(source: str) -> str:
    """An address's scheme and host. Cameras also take passwords in the path and in the query."""
    if _CAMERA.fullmatch(source):
        return f"camera {source}"
    match = re.fullmatch(r"(\w+://)(?:[^/?#]*@)?([\w.-]+|\[[\w:]+])(:\d+)?([/?#][^@]*)?", source)
    return f"{match[1]}{match[2]}{match[3] or ''}" if match else "the stream"


class Feed:
    """A camera or an address. Its time goes on across reconnections, as the clock's does."""

    def __init__(self, source: str, timeout: float, patience: float) -> None:
        self.name, self._source, self._timeout, self._patience = safe_name(source), source, timeout, patience
        if not (_CAMERA.fullmatch(source) or re.match(r"\w+://", source)):
            raise VideoError("the source is neither a file nor an address; begin it with rtsp:// or http://")
        self._stopped = threading.Event()
        self._heard_at = time.monotonic()
        self._last: Frame | None = None

    @property
    def hangs(self) -> bool:
        """FFmpeg's time-out does not reach a camera's driver."""
        return time.monotonic() - self._heard_at > self._patience + 2 * self._timeout

    def stop(self) -> None:
        self._stopped.set()

    def frames(self) -> Iterator[Frame]:
        """No error here is chained to FFmpeg's, which quotes the whole address."""
        self._heard_at = time.monotonic()
        while not self._stopped.is_set():
            before, finite, why = self._last, False, None
            try:
                with self._open() as file:
                    finite = bool(file.duration)
                    yield from self._timed(file, paced=finite or file.format.name in ("hls", "dash"))
            except (av.ExitError, TimeoutError):
                why = f"no picture came for {self._timeout:g} s"
            except av.FFmpegError as error:
                why = cause(error)
            if self._stopped.is_set() or (finite and not why):
                return
            why = why or "it ended"
            if self._last is None or finite:
                camera = _CAMERA.fullmatch(self._source)
                remedy = "that it is plugged in and free" if camera else "the address and any password"
                raise VideoError(f"{self.name}: cannot read it ({why}); check {remedy}")
            if time.monotonic() - self._heard_at > self._patience:
                raise VideoError(f"{self.name}: gave up ({why}); check it, or raise --patience")
            if self._last is not before:
                log.warning("%s: %s, so it is being opened again.", self.name, why)
            self._stopped.wait(_RETRY_SECONDS)

    def _open(self) -> InputContainer:
        source = self._source
        if not _CAMERA.fullmatch(source):
            options = _NETWORK | ({"rtsp_flags": "prefer_tcp"} if source.startswith("rtsp") else {})
            return av.open(source, "r", container_options=options, timeout=self._timeout)
        if sys.platform == "darwin":
            return av.open(source, "r", "avfoundation", container_options={"framerate": "30"})
        if sys.platform == "win32":
            return av.open(source, "r", "dshow")
        return av.open(f"/dev/video{source}" if source.isdecimal() else source, "r", "v4l2")

    def _timed(self, file: InputContainer, paced: bool) -> Iterator[Frame]:
        """Time follows the timestamps while they run on, and otherwise the clock. ``paced`` awaits them."""
        stamped, stamp = not file.format.flags & av.format.Flags.no_timestamps.value, None
        for frame, picture in self._decoded(file):
            now, last = time.monotonic(), self._last or Frame(0.0, picture, time.monotonic())
            step = frame.time - stamp if stamped and frame.time is not None and stamp is not None else -1.0
            if 0 <= step <= self._timeout:
                due = last.taken_at + step * (1 + _DRIFT * (not paced))
                self._stopped.wait(max(due - now, 0) * paced)
                self._last = Frame(last.seconds + step, picture, due if paced else min(due, now))
            else:
                self._last = Frame(last.seconds + max(now - last.taken_at, 0), picture, now)
            stamp, self._heard_at = frame.time, time.monotonic()
            yield self._last

    def _decoded(self, file: InputContainer) -> Iterator[tuple[av.VideoFrame, Picture]]:
        """A damaged packet or picture is passed over."""
        stream, converter = main_stream(file, self.name), None
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", 2  # more add delay
        for packet in self._fresh(file, stream):
            with suppress(av.InvalidDataError):
                for frame in (frame for frame in frames_of(iter([packet]), stream) if not frame.is_corrupt):
                    aspect = float(stream.sample_aspect_ratio or 1)
                    converter = converter or RgbConverter(shape_of(frame, aspect, self.name))
                    yield frame, converter.picture(frame)

    def _fresh(self, file: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
        """When decoding falls behind, the packets up to the next key frame are dropped."""
        opened_at, dropping = time.monotonic(), False
        while not self._stopped.is_set():
            if (asked_at := time.monotonic()) - max(opened_at, self._heard_at) > self._timeout:
                raise TimeoutError
            try:
                packet = next(file.demux(stream))
            except (BlockingIOError, av.InvalidDataError):
                self._stopped.wait(0.002)
                continue
            if not packet.size and packet.pts is None:
                yield packet  # empties the decoder
                return
            if self._last and self._heard_at - self._last.taken_at > _STALE_SECONDS:
                if time.monotonic() - asked_at < _WAITED_SECONDS:
                    dropping = True
                elif not dropping:  # nothing is queued, so it is the source that has slipped
                    self._last = self._last._replace(taken_at=self._heard_at)
            if not (dropping := dropping and not packet.is_keyframe):
                yield packet
