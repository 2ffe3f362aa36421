"""From a decoded frame to the RGB picture that a viewer would see."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from kgaa.types import Array, Picture
from kgaa.video.index import Shape, is_hdr

_KEPT_GRAPHS = 4

_idle: dict[tuple[object, ...], Graph] = {}
"""Filter graphs that no thread is using. One for HDR takes seconds to make, so the next video gets it too."""


class RgbConverter:
    """Converts colour and scales in one pass. A frame of another size is stretched to the first's."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._reformatter = VideoReformatter()

    def picture(self, frame: av.VideoFrame) -> Picture:
        return partial(self.rgb, frame)

    def rgb(self, frame: av.VideoFrame, short_side: int | None = None) -> Array:
        scale = short_side / min(self._shape.width, self._shape.height) if short_side else 1
        size = round(self._shape.width * scale), round(self._shape.height * scale)
        if frame.interlaced_frame or is_hdr(frame) or self._shape.tilt:
            with self._filters(frame, size) as graph:
                graph.vpush(frame)
                converted = graph.vpull()
        else:
            converted = self._reformatter.reformat(frame, *size, format="rgb24", threads=1)
        return np.ascontiguousarray(self._shape.turn(converted.to_ndarray()))

    @contextmanager
    def _filters(self, frame: av.VideoFrame, size: tuple[int, int]) -> Iterator[Graph]:
        to_sdr = ":out_transfer=bt709:out_primaries=bt709" if is_hdr(frame) else ""
        steps = (
            # One field is one moment. A deinterlacer would read the next frame, which may be after --until.
            *([("field", "top")] if frame.interlaced_frame else []),
            ("scale", f"{size[0]}:{size[1]}:flags=bilinear{to_sdr}"),
            ("format", "rgb24"),
            *([("rotate", str(math.radians(self._shape.tilt)))] if self._shape.tilt else []),
        )
        key = frame.width, frame.height, frame.format.name, frame.color_trc, steps
        graph = _idle.pop(key, None)
        if graph is None:
            graph = Graph()
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            graph.link_nodes(
                source, *(graph.add(*step) for step in steps), graph.add("buffersink")
            ).configure()
        yield graph
        _idle[key] = graph
        for oldest in list(_idle)[:-_KEPT_GRAPHS]:
            _idle.pop(oldest, None)
