"""Times kgaa's command line and API beside the stock stack, in turn, on the same input.

python benchmarks/speed.py CLIPS --dataset 50salads-cnn

The folder CLIPS holds five-second MP4 clips, 24 or more. Needs ffmpeg and the dev extra.
docs/performance.md has the method and the figures.
"""

import os
import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import click
from editing import reports, suggest
from fidelity import agreement, recall
from growth import commands, scale
from live import live
from workbench import DETR, Run, Workbench, frames_of, heading, python, row

_FRAME_TIMES = """
import time
def progress(*_):
    print(time.perf_counter())
kgaa.detect_objects({video!r}, detector={detector!r}, precision={precision!r}, progress=progress)
"""
_PEAK = """
import time, numpy as np, torch
from torch.utils.flop_counter import FlopCounterMode
from kgaa.runtime.mixed_precision import Halved
from kgaa.runtime.openvino_runtime import convert, has_bf16, runner
from kgaa.pipeline.backbones import backbone_for
from kgaa.settings import settings_from
how = "bf16" if has_bf16() else "fp32", Halved.EVERYTHING
product = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(8)))
for module, example in (
    (product, np.ones((2048, 1024), np.float32)),
    (backbone_for(settings_from()).module()[0], np.ones((1, 8, 224, 224, 3), np.uint8)),
):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        module(torch.from_numpy(example))
    run, times = runner(convert(module, example, *how), *how), []
    for _ in range(20):
        start = time.perf_counter()
        run(example)
        times.append(time.perf_counter() - start)
    print(counter.get_total_flops() / 1e9, min(times))
"""
_EPOCH_ENDS = """
import sys, time
def progress(task, done, total):
    if task == "training":
        print(time.perf_counter(), total)
        done < 4 or sys.exit()
kgaa.train({dataset!r}, {out!r}, fps=3, split=1, preset="paper", progress=progress)
"""
_LOWEST_COSINE = """
import numpy as np
unit = lambda rows: rows / np.linalg.norm(rows, axis=1, keepdims=True)
pairs = ((each.value.values, np.load(f"{{each.path}}.npy")) for each in {outcomes})
print(min((unit(ours) * unit(stock)).sum(1).min() for ours, stock in pairs))
"""
IMAGE_MODELS = {"dinov2": "facebook/dinov2-small", "siglip2": "google/siglip2-base-patch16-224"}
_RATIO = "Work", "Stock", "Command", "API", "Stock / command"


def compare(name: str, stock: float, command: Run, call: Run, *more: str) -> None:
    row(
        name,
        f"{stock:.1f} s",
        f"{command.seconds:.2f} s",
        f"{call.seconds:.2f} s",
        f"{stock / command.seconds:.1f}x",
        *more,
    )


def features(bench: Workbench) -> None:
    for precision in ("auto", "bf16") if bench.has_bf16 else ("auto",):
        bench.command("extract-features", bench.clips[0], "--precision", precision)
    heading(*_RATIO)
    for name, videos in {
        "one 5 s clip": bench.clips[:1],
        "2 minutes of 360p": [bench.video(120)],
        "1 minute of 1080p": [bench.video(60, 1080)],
        "200 five-second clips": bench.copies(bench.clips, 200),
    }.items():
        compare(
            f"Features, {name}",
            stock := bench.stock("features", bench.weights, *videos).seconds,
            bench.command("extract-features", *videos),
            bench.call(f"list(kgaa.extract_all({list(map(str, videos))}))"),
        )
        if bench.has_bf16:
            half = bench.command("extract-features", *videos, "--precision", "bf16").seconds
            row("The same in bf16", "", f"{half:.2f} s", "", f"{stock / half:.1f}x")


def frames(bench: Workbench) -> None:
    """Real weights on both sides. The cosine is the lowest between any row of kgaa's and the stock one."""
    heading(*_RATIO, "Cosine")
    for backbone, repository in IMAGE_MODELS.items():
        bench.command("extract-features", bench.clips[0], "--backbone", backbone)
        for name, videos in {
            "one 5 s clip": bench.copies(bench.clips, 1),
            "2 minutes of 360p": [bench.video(120)],
            "1 minute of 1080p": [bench.video(60, 1080)],
            "25 five-second clips": bench.copies(bench.clips, 25),
        }.items():
            stock = bench.stock("frames", repository, *videos).seconds
            command = bench.command("extract-features", *videos, "--backbone", backbone)
            asking = f"kgaa.extract_all({list(map(str, videos))}, backbone={backbone!r})"
            call = bench.call(f"list({asking})")
            cosine = float(bench.call(_LOWEST_COSINE.format(outcomes=asking).strip(), cached=True).output)
            compare(f"`{backbone}`, {name}", stock, command, call, f"{cosine:.4f}")


def inception(bench: Workbench, weights: Path) -> None:
    """The stock stack computes a row for each frame, as the public features were made."""
    clip, options = bench.clips[-1], ("--backbone", "i3d-inception", "--weights", weights)
    bench.command("extract-features", bench.clips[0], "--rate", 1, *options)
    stock = bench.stock("inception", weights, clip)
    took = [each["took"] for each in frames_of(stock)]
    call = f"kgaa.extract_features({str(clip)!r}, backbone='i3d-inception', weights={str(weights)!r}"
    heading(*_RATIO)
    for name, rate in (f"{len(took)} rows of one 5 s clip", None), ("The same clip at five rows a second", 5):
        command = bench.command("extract-features", clip, *options, *(("--rate", rate) if rate else ()))
        compare(name, stock.seconds, command, bench.call(f"{call}, rate={rate})"))
    heading("Per row", "Stock", "kgaa", "Stock / kgaa")
    for precision in ("auto", "bf16") if bench.has_bf16 else ("auto",):
        timed = f"{call}, precision={precision!r}, until=2, progress=lambda *_: print(time.perf_counter()))"
        ends = list(map(float, bench.call(f"import time; {timed}").output.split()))
        ours, theirs = statistics.median(b - a for a, b in pairwise(ends)), statistics.median(took)
        row(f"`--precision {precision}`", f"{theirs:.3f} s", f"{ours:.3f} s", f"{theirs / ours:.1f}x")


def peak(bench: Workbench) -> None:
    (products, in_products), (window, in_window) = (
        map(float, line.split()) for line in python("-c", _PEAK).output.splitlines()
    )
    windows, half = 120 * 3.75 // 8 + 1, ("--precision", "bf16") * bench.has_bf16
    stage = windows * window / bench.command("extract-features", bench.video(120), *half).seconds
    heading("Work", "GFLOP/s", "Of the peak")
    for name, rate in {
        "Large matrix products, the peak": products / in_products,
        f"I3D alone, {window:.0f} GFLOP a window": window / in_window,
        "`extract-features` on 2 minutes of 360p, whole process": stage,
    }.items():
        row(name, f"{rate:.0f}", f"{100 * rate * in_products / products:.0f} %")


def detection(bench: Workbench, detector: object, name: str, sampled: bool) -> None:
    """If ``sampled``, the stock stack runs on five frames, and each further frame counts as their median."""
    clip, half_minute, two_minutes = bench.clips[0], bench.video(30), bench.video(120)
    first = bench.stock("objects", detector, clip)
    frame = statistics.median(each["took"] for each in frames_of(first))

    heading("Per frame", "Stock", "kgaa", "Stock / kgaa")
    for precision in ("auto", "fp32"):
        code = _FRAME_TIMES.format(video=str(clip), detector=str(detector), precision=precision)
        ends = list(map(float, bench.call(code.strip()).output.split()))[-5:]
        ours = (ends[-1] - ends[0]) / (len(ends) - 1)
        row(f"{name}, `--precision {precision}`", f"{frame:.2f} s", f"{ours:.2f} s", f"{frame / ours:.1f}x")

    def stock(video: Path, seconds: int) -> float:
        if sampled or video == clip:
            return first.seconds + (seconds - 5) * frame
        return bench.stock("objects", detector, video).seconds

    heading(*_RATIO)
    for about, video, seconds in ("one 5 s clip", clip, 5), ("2 minutes of 360p", two_minutes, 120):
        compare(
            f"Objects with {name}, {about}",
            stock(video, seconds),
            bench.command("detect-objects", video, "--detector", detector),
            bench.call(f"kgaa.detect_objects({str(video)!r}, detector={str(detector)!r})"),
        )
    bench.command("extract-features", clip)
    compare(
        f"First forecast with {name}, 30 s of 360p",
        bench.stock("features", bench.weights, half_minute).seconds + stock(half_minute, 30),
        bench.command("anticipate", half_minute, "--detector", detector),
        bench.call(f"kgaa.load(detector={str(detector)!r}).anticipate({str(half_minute)!r})"),
    )


def start_up(bench: Workbench) -> None:
    video = bench.video(30)
    bench.command("anticipate", video, "--objects", "cup")
    runs = {
        "`import torch`": partial(python, "-c", "import torch"),
        "`anticipate` on a cached clip": partial(
            bench.command, "anticipate", video, "--objects", "cup", cached=True
        ),
        "The same through the API": partial(
            bench.call, f"kgaa.load().anticipate({str(video)!r}, objects='cup')", True
        ),
        "`kgaa --help`": partial(bench.command, "--help", cached=True),
    }
    rounds = [[run().seconds for run in runs.values()] for _ in range(5)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    heading("Work", "Time", "Against `import torch`")
    for name, seconds in zip(runs, medians, strict=True):
        row(name, f"{seconds:.2f} s", f"{seconds / medians[0]:.2f}x")


def training(bench: Workbench, dataset: Path) -> None:
    """The paper's epochs all cost the same, so four are run, and the rest count as the last three did."""
    with tempfile.TemporaryDirectory() as out:
        paper = bench.call(_EPOCH_ENDS.format(dataset=str(dataset), out=f"{out}/paper").strip())
        (first, epochs), *_, (last, _) = (map(float, line.split()) for line in paper.output.splitlines())
        heading("Work", "`--preset paper`", "Command", "API", "Paper / command")
        compare(
            f"Training on {dataset.name}, split 1",
            paper.seconds + (epochs - 4) * (last - first) / 3,
            bench.command("train", dataset, "--fps", 3, "--split", 1, "--out", f"{out}/command"),
            bench.call(f"kgaa.train({str(dataset)!r}, {out!r} + '/call', fps=3, split=1)"),
        )


@click.command(help=__doc__)
@click.argument("clips", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--dataset", type=click.Path(exists=True, path_type=Path), help="50salads-cnn, to time training."
)
@click.option("--inception", "rgb", type=click.Path(exists=True), help="rgb_imagenet.pt, to time Inception.")
@click.option("--device", default="cpu", help="cpu or cuda, for both sides.")
@click.option("--only", multiple=True, metavar="PART", help="Run this part alone.")
@click.option("--work", type=click.Path(path_type=Path), help="Keep the inputs and converted networks here.")
def main(
    clips: Path, dataset: Path | None, rgb: str | None, device: str, only: Sequence[str], work: Path | None
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        bench = Workbench(sorted(clips.glob("*.mp4")), folder, device)
        parts = {
            "features": partial(features, bench),
            "frames": partial(frames, bench),
            "dino": partial(detection, bench, bench.dino, "Grounding DINO", sampled=device == "cpu"),
            "detr": partial(detection, bench, DETR, "DETR", sampled=device == "cpu"),
            "start-up": partial(start_up, bench),
            "scale": partial(scale, bench),
            "commands": partial(commands, bench),
            **({"peak": partial(peak, bench)} if device == "cpu" else {}),
            **({"training": partial(training, bench, dataset)} if dataset else {}),
            **({"inception": partial(inception, bench, Path(rgb))} if rgb else {}),
            "reports": partial(reports, bench),
            "suggest": partial(suggest, bench),
            "live": partial(live, bench),
            "agreement": partial(agreement, bench, rgb),
            "recall": partial(recall, bench),
        }
        if unknown := set(only) - set(parts):
            raise click.UsageError(f"there is no part {min(unknown)} here; use {', '.join(parts)}")
        for name in only or parts:
            real_weights = name in ("frames", "agreement")
            os.environ["KGAA_WEIGHTS"] = "" if real_weights else str(bench.weights)
            parts[name]()


if __name__ == "__main__":
    main()
