"""The baseline: decord, pytorchvideo and transformers in plain fp32, as their tutorials use them.

python benchmarks/stock.py features DEVICE WEIGHTS VIDEO...
python benchmarks/stock.py inception DEVICE WEIGHTS VIDEO...
python benchmarks/stock.py frames DEVICE MODEL VIDEO...
python benchmarks/stock.py objects DEVICE DETECTOR VIDEO...

Features come from the frames that kgaa uses. Inception gives a row for each frame, and objects are sought
once a second. Each such row or frame is printed as JSON, with the seconds that it took.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import torch

FRAMES, FRAME_RATE, SHORT_SIDE, CROP = 8, 3.75, 256, 224
FRAMES_A_SECOND, BATCH = 2, 8


def opened(path: str) -> tuple[Any, float, float]:
    import decord  # after torch, which it breaks otherwise

    reader = decord.VideoReader(path)
    return reader, reader.get_avg_fps(), len(reader) / reader.get_avg_fps()


def i3d_r50() -> Any:
    vars(torch.jit).setdefault("script", lambda function: function)  # importing it needs this of older torch
    from pytorchvideo.models import hub

    return hub.i3d_r50()


def features(device: str, weights: str, videos: list[str]) -> None:
    from torchvision.transforms.v2.functional import center_crop, resize

    network = i3d_r50().eval().to(device)
    network.load_state_dict(torch.load(weights)["model_state"])
    window = FRAMES / FRAME_RATE
    for path in videos:
        reader, fps, duration = opened(path)
        for end in [*np.arange(window, duration - 0.001, window), duration]:
            numbers = ((end - np.arange(FRAMES, 0, -1) / FRAME_RATE) * fps + 0.01).clip(0).astype(int)
            pixels = torch.from_numpy(reader.get_batch(numbers).asnumpy()).permute(3, 0, 1, 2) / 255
            pixels = (center_crop(resize(pixels, SHORT_SIDE), CROP) - 0.45) / 0.225
            network(pixels[None].to(device)).cpu()


def inception(device: str, weights: str, videos: list[str]) -> None:
    import cv2

    from kgaa.pipeline.backbones.architectures.i3d import KINETICS_CLASSES
    from kgaa.pipeline.backbones.architectures.inception import InceptionI3D

    network = InceptionI3D(KINETICS_CLASSES, torch.load(weights)).to(device)
    for path in videos:
        frames = []
        for rgb in opened(path)[0][:].asnumpy():
            scale = SHORT_SIDE / min(rgb.shape[:2])
            rgb = cv2.resize(rgb, None, fx=scale, fy=scale)
            top, left = ((side - CROP) // 2 for side in rgb.shape[:2])
            frames.append(rgb[top : top + CROP, left : left + CROP])
        for centre in range(len(frames)):
            start = time.perf_counter()
            window = np.stack([frames[at] for at in (centre + np.arange(-10, 11)).clip(0, len(frames) - 1)])
            network(torch.from_numpy(window)[None].to(device))[0].cpu()
            print(json.dumps({"video": path, "took": time.perf_counter() - start}))


def frames(device: str, name: str, videos: list[str]) -> None:
    """The rows of each video go beside it, to VIDEO.npy."""
    import transformers

    model = transformers.AutoModel.from_pretrained(name).eval().to(device)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    whole = {"size": {"height": CROP, "width": CROP}, "do_center_crop": False}
    for path in videos:
        (reader, fps, duration), rows = opened(path), []
        ends = np.append(np.arange(1, duration * FRAMES_A_SECOND - 1e-6) / FRAMES_A_SECOND, duration)
        numbers = ((ends - 0.001) * fps).astype(int)
        for first in range(0, len(numbers), BATCH):
            pictures = list(reader.get_batch(numbers[first : first + BATCH]).asnumpy())
            inputs = processor(images=pictures, return_tensors="pt", **whole).to(device)
            if hasattr(model, "get_image_features"):
                rows.append(model.get_image_features(**inputs).pooler_output)
            else:
                patches = model(**inputs).last_hidden_state[:, 1:]
                rows.append(patches.unflatten(1, (4, 4, 4, 4)).mean((2, 4)).flatten(1))
        np.save(f"{path}.npy", torch.cat(rows).cpu().numpy())


def objects(device: str, detector: str, videos: list[str]) -> None:
    import transformers

    import kgaa

    prompted = transformers.AutoConfig.from_pretrained(detector).model_type == "grounding-dino"
    kind = "AutoModelForZeroShotObjectDetection" if prompted else "AutoModelForObjectDetection"
    model = getattr(transformers, kind).from_pretrained(detector).eval().to(device)
    processor = transformers.AutoProcessor.from_pretrained(detector)
    text = " ".join(f"{node.phrase}." for node in kgaa.load_graph().of_kind("object"))
    for path in videos:
        reader, fps, duration = opened(path)
        for second in range(round(duration)):
            start, picture = time.perf_counter(), reader[int(second * fps)].asnumpy()
            inputs = processor(images=picture, return_tensors="pt", **({"text": text} if prompted else {}))
            outputs = model(**inputs.to(device))
            if prompted:
                (found,) = processor.post_process_grounded_object_detection(outputs, inputs.input_ids)
                names = found["text_labels"]
            else:
                (found,) = processor.post_process_object_detection(outputs)
                names = [model.config.id2label[number] for number in found["labels"].tolist()]
            took = time.perf_counter() - start
            print(json.dumps({"video": path, "second": second, "names": names, "took": took}))


if __name__ == "__main__":
    with torch.no_grad():
        {"features": features, "inception": inception, "frames": frames, "objects": objects}[sys.argv[1]](
            sys.argv[2], sys.argv[3], sys.argv[4:]
        )
