"""Times kgaa's command line and API beside the stock stack, as whole processes, in turn.

python benchmarks/speed.py CLIPS_FOLDER

Needs ffmpeg and the dev extra. I3D and Grounding DINO have dense random weights of full size, which cost
what the real ones do. Converted networks are on disk, and results are never cached unless a row says so.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from kgaa.models.i3d import i3d_r50
from kgaa.privacy import silence_hub
from kgaa.storage.folders import videos_in

DETR = "facebook/detr-resnet-50"
STOCK = Path(__file__).with_name("stock.py")
REPEATS = 2

Command = Sequence[str | Path]


def random_weights(folder: Path) -> tuple[Path, Path]:
    torch.manual_seed(0)
    torch.save({"model_state": i3d_r50().state_dict()}, folder / "i3d.pyth")
    transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig()).save_pretrained(
        folder / "dino"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    processor = transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessor(), tokenizer)
    processor.save_pretrained(folder / "dino")
    return folder / "i3d.pyth", folder / "dino"


def joined(clips: list[Path], seconds: int, height: int, folder: Path) -> Path:
    """The clips end to end, over and over."""
    path, count = folder / f"{seconds}s_{height}p.mp4", str(len(clips))
    inputs = [word for clip in clips for word in ("-i", str(clip))]
    filters = f"concat=n={count},scale=-2:{height}"
    subprocess.run(
        ["ffmpeg", "-v", "error", *inputs, "-filter_complex", filters, "-t", str(seconds), path], check=True
    )
    return path


def seconds_for(commands: Sequence[Command], cache: Path, warm: bool = False) -> float:
    for stage in () if warm else ("features", "objects", "context", "index/videos"):
        shutil.rmtree(cache / stage, ignore_errors=True)
    start = time.perf_counter()
    for command in commands:
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
    return time.perf_counter() - start


def compare(
    name: str, stock: Sequence[Command], cli: Command, api: str, cache: Path, warm: bool = False
) -> None:
    ours: list[Command] = [["-m", "kgaa", *cli], ["-c", f"import kgaa; {api}"]]
    seconds_for(ours[:1], cache)  # converts the networks
    rounds = [[seconds_for(c, cache, warm) for c in (stock, ours[:1], ours[1:])] for _ in range(REPEATS)]
    base, command, call = map(min, zip(*rounds, strict=True))
    print(f"| {name} | {base:.1f} s | {command:.2f} s | {call:.2f} s | {base / command:.1f}x |", flush=True)


def main(clips_folder: Path, work: Path) -> None:
    silence_hub()
    weights, dino = random_weights(work)
    clips, cache = videos_in(clips_folder), work / "cache"
    os.environ.update(
        KGAA_CACHE=str(cache), KGAA_WEIGHTS=str(weights), KGAA_BACKBONE="i3d-r50", KGAA_DETECTOR=DETR
    )
    half_minute, two_minutes = joined(clips, 30, 360, work), joined(clips, 120, 360, work)

    print("| Work | Stock | Command | API | Stock / command |\n|---|---|---|---|---|")
    for name, videos in {
        "one 5 s clip": clips[:1],
        f"{len(clips)} clips": clips,
        "2 min of 360p": [two_minutes],
        "1 min of 1080p": [joined(clips, 60, 1080, work)],
    }.items():
        api = f"list(kgaa.extract_all({list(map(str, videos))}))"
        compare(
            f"Features, {name}",
            [[STOCK, "features", weights, *videos]],
            ["extract-features", *videos],
            api,
            cache,
        )
    for name, detector, video in [
        ("DETR, one 5 s clip", DETR, clips[0]),
        ("DETR, 2 min of 360p", DETR, two_minutes),
        ("Grounding DINO, 30 s of 360p", str(dino), half_minute),
    ]:
        cli, api = (
            ["detect-objects", str(video), "--detector", detector],
            f"kgaa.detect_objects({str(video)!r}, detector={detector!r})",
        )
        compare(f"Objects, {name}", [[STOCK, "objects", detector, video]], cli, api, cache)

    cli, api = ["anticipate", str(half_minute)], f"kgaa.load().anticipate({str(half_minute)!r})"
    both: list[Command] = [[STOCK, "features", weights, half_minute], [STOCK, "objects", DETR, half_minute]]
    compare("First forecast with DETR, 30 s of 360p", both, cli, api, cache)
    compare("Cached forecast, against `import torch`", [["-c", "import torch"]], cli, api, cache, warm=True)
    compare(
        "`--help`, against `import torch`", [["-c", "import torch"]], ["--help"], "pass", cache, warm=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
