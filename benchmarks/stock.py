"""The baseline: decord, pytorchvideo and transformers in plain fp32, on the frames that kgaa uses.

python benchmarks/stock.py features WEIGHTS VIDEO...
python benchmarks/stock.py objects DETECTOR VIDEO...
"""

import sys
from typing import Any

import numpy as np
import torch

from kgaa.pipeline.features import CROP, FRAME_RATE, FRAMES, SHORT_SIDE, window_ends
from kgaa.pipeline.objects import grid


def opened(path: str) -> tuple[Any, float, float]:
    import decord  # after torch, which it breaks otherwise

    reader = decord.VideoReader(path)
    return reader, reader.get_avg_fps(), len(reader) / reader.get_avg_fps()


def features(weights: str, videos: list[str]) -> None:
    from pytorchvideo.models.hub import i3d_r50
    from torchvision.transforms.v2.functional import center_crop, resize

    network = i3d_r50().eval()
    network.load_state_dict(torch.load(weights)["model_state"])
    for path in videos:
        reader, fps, duration = opened(path)
        for end in window_ends(duration) / 1e6:
            numbers = ((end - np.arange(FRAMES, 0, -1) / FRAME_RATE) * fps + 0.01).clip(0).astype(int)
            pixels = torch.from_numpy(reader.get_batch(numbers).asnumpy()).permute(3, 0, 1, 2) / 255
            network(((center_crop(resize(pixels, SHORT_SIDE), CROP) - 0.45) / 0.225)[None])


def objects(detector: str, videos: list[str]) -> None:
    import transformers

    import kgaa

    prompted = transformers.AutoConfig.from_pretrained(detector).model_type == "grounding-dino"
    kind = "AutoModelForZeroShotObjectDetection" if prompted else "AutoModelForObjectDetection"
    model = getattr(transformers, kind).from_pretrained(detector).eval()
    processor = transformers.AutoProcessor.from_pretrained(detector)
    text = " ".join(f"{node.phrase}." for node in kgaa.load_graph().of_kind("object"))
    for path in videos:
        reader, fps, duration = opened(path)
        for seconds in grid(duration):
            picture = reader[int(seconds * fps)].asnumpy()
            model(**processor(images=picture, return_tensors="pt", **({"text": text} if prompted else {})))


if __name__ == "__main__":
    with torch.no_grad():
        {"features": features, "objects": objects}[sys.argv[1]](sys.argv[2], sys.argv[3:])
