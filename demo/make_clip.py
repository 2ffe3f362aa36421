"""Makes the demo's clip: a slow pan over scikit-image's coffee photograph (Rachel Michetti, CC0)."""

import sys
from pathlib import Path

import av
import numpy as np
from skimage.data import coffee

SECONDS, FPS = 5, 30
WIDTH, HEIGHT = 540, 360


def make_clip(path: Path) -> None:
    photograph = coffee()
    room = np.subtract(photograph.shape[:2], (HEIGHT, WIDTH))
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=FPS, width=WIDTH, height=HEIGHT)
        for top, left in np.linspace((0, 0), room, SECONDS * FPS).round().astype(int):
            view = np.ascontiguousarray(photograph[top : top + HEIGHT, left : left + WIDTH])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(view, format="rgb24")))
        file.mux(stream.encode())


if __name__ == "__main__":
    make_clip(Path(sys.argv[1]))
