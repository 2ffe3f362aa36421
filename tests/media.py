"""Small videos whose frames say which frame they are."""

import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

BITS = 10


def numbered(number):
    """A 160x96 picture: the number in binary as bars, above a strip that shows which way is up."""
    picture = np.zeros((96, 16 * BITS, 3), np.uint8)
    picture[:64] = np.repeat([255 * (number >> bit & 1) for bit in range(BITS)], 16)[None, :, None]
    picture[64:, :80], picture[64:, 80:] = (200, 40, 40), (30, 160, 60)
    return picture


def number_of(picture):
    height, width, _ = picture.shape
    bars = picture[height // 3, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1]
    return sum(1 << bit for bit in range(BITS) if bars[bit] > 128)


def write_video(path, pictures, fps=30, lossless=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        options = {"qp": "0"} if lossless else {"g": "30", "bf": "2"}
        stream = file.add_stream("libx264", rate=Fraction(fps), options=options)
        for picture in pictures:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        file.mux(stream.encode())
    return path


def counting(path, seconds, fps=10, first=0):
    """A lossless video, so that two which begin alike decode alike."""
    return write_video(path, (numbered(first + n) for n in range(round(seconds * fps))), fps, lossless=True)


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout
