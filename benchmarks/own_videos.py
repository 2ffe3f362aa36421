"""Trains on twelve videos stitched from five-second clips, and asks for the next step and clip of new cuts.

python benchmarks/own_videos.py CLIPS_FOLDER

The clips are named STEP_N.mp4. Both tasks peel garlic second, so what follows depends on the first step.
Training uses recordings 0 to 3. Needs ffmpeg.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import kgaa

TASKS = (
    ("chop_cucumber", "peel_garlic", "mix_corn", "fill_lettuce_wrap"),
    ("whisk_batter", "peel_garlic", "fill_lettuce_wrap", "mix_corn"),
)
SECONDS = 5


def stitch(clips: Path, steps: Sequence[str], recordings: Sequence[int], path: Path) -> Path:
    inputs = [
        word for step, n in zip(steps, recordings, strict=True) for word in ("-i", clips / f"{step}_{n}.mp4")
    ]
    options = ["-filter_complex", f"concat=n={len(steps)},fps=15", "-preset", "ultrafast"]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, [*inputs, *options, path])], check=True)
    return path


def make_dataset(clips: Path, folder: Path) -> Path:
    folder.mkdir()
    rows = ["video,start,end,action"]
    for number in range(12):
        steps, name = TASKS[number % 2], f"video{number:02}.mp4"
        stitch(
            clips,
            steps,
            [(number // 2 + i * (number // 8 + number % 2)) % 4 for i in range(4)],
            folder / name,
        )
        rows += [f"{name},{SECONDS * i},{SECONDS * (i + 1)},{step}" for i, step in enumerate(steps)]
    (folder / "annotations.csv").write_text("\n".join(rows) + "\n")
    return folder


def _cuts(
    clips: Path, folder: Path, recordings: Sequence[Sequence[int]]
) -> Iterator[tuple[Sequence[str], Path]]:
    for steps in TASKS:
        for chosen in recordings:
            path = folder / f"{steps[0]}{''.join(map(str, chosen))}.mp4"
            yield steps, path if path.exists() else stitch(clips, steps[:3], chosen, path)


def next_steps(
    model: kgaa.Forecaster, clips: Path, folder: Path, recordings: Sequence[Sequence[int]]
) -> list[bool]:
    """Whether the model names the next step, late in each of the first three steps of each task."""
    right = []
    for steps, video in _cuts(clips, folder, recordings):
        for done in (1, 2, 3):
            forecast = model.anticipate(video, until=SECONDS * done - 1, beta=0.5)
            right.append([step.action for step in forecast.next[:1]] == [steps[done]])
    return right


def best_clips(
    model: kgaa.Forecaster,
    clips: Path,
    folder: Path,
    recordings: Sequence[Sequence[int]],
    library: Sequence[int],
) -> list[bool]:
    """Whether a clip of the true next step ranks first, after each of the first three steps of each task."""
    (footage := folder / f"library{''.join(map(str, library))}").mkdir(exist_ok=True)
    for clip in clips.glob(f"*_{list(library)}.mp4"):
        shutil.copyfile(clip, footage / clip.name)
    right = []
    for steps, video in _cuts(clips, folder, recordings):
        for done in (1, 2, 3):
            best = model.suggest(video, footage, until=SECONDS * done).suggestions[:1]
            right.append(any(each.clip.name.startswith(steps[done]) for each in best))
    return right


def main(clips: Path, work: Path) -> None:
    kgaa.train(make_dataset(clips, work / "videos"), work / "model")
    model = kgaa.load(work / "model")
    for name, recordings in {
        "new cuts of the training recordings": [(0, 3, 1), (1, 0, 3), (2, 1, 1), (3, 2, 0)],
        "with a recording that it has not seen": [(4, 4, 4), (4, 1, 2), (0, 4, 3), (2, 3, 4)],
    }.items():
        right = np.reshape(next_steps(model, clips, work, recordings), (-1, 3))
        print(f"{name}: {right.sum()} of {right.size}; after peeling, {right[:, 1].sum()} of {len(right)}")
        for about, library in {"all 25 clips": range(5), "the five unseen clips": [4]}.items():
            best = best_clips(model, clips, work, recordings, library)
            print(f"  its clip ranks first among {about}: {sum(best)} of {len(best)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
