"""The benchmarks' inputs, made once in a work folder, and the timing of whole processes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

DETR = "facebook/detr-resnet-50"

Command = Sequence[object]

_RANDOM_WEIGHTS = """
import sys, torch, transformers as hf
sys.path.append(sys.argv[3])
from stock import i3d_r50
torch.manual_seed(0)
network = i3d_r50()
for name, parameter in network.named_parameters():
    if name.endswith("norm_c.weight"):  # these start at zero, which would switch every block off
        parameter.data.fill_(0.2)
dino = hf.GroundingDinoForObjectDetection(hf.GroundingDinoConfig())
dino.model.decoder.layer_norm.weight.data *= 0.05  # keeps the scores away from 0 and 1
dino.save_pretrained(sys.argv[1])
tokenizer = hf.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
hf.GroundingDinoProcessor(hf.GroundingDinoImageProcessor(), tokenizer).save_pretrained(sys.argv[1])
torch.save({"model_state": network.state_dict()}, sys.argv[2])
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def python(*arguments: object) -> Run:
    """Time a new interpreter. Its peak memory starts from ours, so this process imports nothing heavy."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read()}")
        return Run(seconds, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)), output.read())


def frames_of(run: Run) -> list[dict]:
    return list(map(json.loads, run.output.splitlines()))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


class Workbench:
    def __init__(self, clips: list[Path], folder: Path, device: str) -> None:
        self.clips, self.folder, self.device, self.cache = clips, folder, device, folder / "cache"
        self.weights, self.dino = folder / "i3d.pyth", folder / "dino"
        os.environ.update(
            HF_HUB_DISABLE_TELEMETRY="1",
            KGAA_CACHE=str(self.cache),
            KGAA_DEVICE=device,
            KGAA_RUNTIME="openvino" if device == "cpu" else "auto",
            KGAA_BACKBONE="i3d-r50",
            KGAA_DETECTOR=DETR,
        )
        asking = "from kgaa.runtime.openvino_runtime import has_bf16; print(has_bf16())"
        self.has_bf16 = device == "cpu" and python("-c", asking).output.strip() == "True"
        if not self.weights.exists():
            python("-c", _RANDOM_WEIGHTS, self.dino, self.weights, Path(__file__).parent)

    def stock(self, stage: str, model: object, *videos: Path) -> Run:
        return python(Path(__file__).with_name("stock.py"), stage, self.device, model, *videos)

    def forget(self) -> None:
        """Empty the cache, but for converted networks and the hashes of weights."""
        for stage in ("features", "objects", "context", "index/videos", "index/seen"):
            shutil.rmtree(self.cache / stage, ignore_errors=True)

    def command(self, *arguments: object, cached: bool = False) -> Run:
        return self._ours(["-m", "kgaa", *arguments], cached)

    def call(self, code: str, cached: bool = False) -> Run:
        return self._ours(["-c", f"import kgaa; {code}"], cached)

    def _ours(self, command: Command, cached: bool) -> Run:
        if not cached:
            self.forget()
        return python(*command)

    def video(self, seconds: int, height: int = 360) -> Path:
        """The clips end to end. Past two minutes they repeat."""
        name = f"{seconds}s_{height}p.mp4"
        if seconds > 120:
            return self._ffmpeg(
                name, "-stream_loop", -1, "-i", self.video(120, height), "-t", seconds, "-c", "copy"
            )
        inputs = [word for clip in self.clips for word in ("-i", clip)]
        filters = f"concat=n={len(self.clips)},scale=-2:{height}"
        return self._ffmpeg(name, *inputs, "-filter_complex", filters, "-t", seconds)

    def camera_video(self, seconds: int, height: int) -> Path:
        """As a network camera would send it: 30 fps, 2 Mbit/s, no B-frames, a key frame every 2 s."""
        coding = "-r", 30, "-c:v", "libx264", "-preset", "veryfast", "-b:v", "2M", "-bf", 0, "-g", 60
        return self._ffmpeg(
            f"camera_{height}p.mp4", "-i", self.video(seconds), "-vf", f"scale=-2:{height}", *coding
        )

    def copies(self, sources: Sequence[Path], count: int) -> list[Path]:
        """A folder's worth of videos. Each ends with an MP4 box of its own, so that no two have one hash."""
        folder = self.folder / f"{count}_of_{sources[0].stem}"
        folder.mkdir(exist_ok=True)
        paths = [folder / f"{number}.mp4" for number in range(count)]
        for number, path in enumerate(paths):
            if not path.exists():
                path.write_bytes(
                    sources[number % len(sources)].read_bytes() + b"\0\0\0\x10free" + number.to_bytes(8)
                )
        return paths

    def _ffmpeg(self, name: str, *arguments: object) -> Path:
        path, unfinished = self.folder / name, self.folder / "unfinished.mp4"
        if not path.exists():
            subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments), unfinished], check=True)
            unfinished.replace(path)
        return path
