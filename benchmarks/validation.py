"""MoC on validation videos, for judging a change without scoring a test set.

python benchmarks/validation.py DATA [--row NAME] [--fold K] [--seed N]

DATA holds breakfast, 50salads and 50salads-cnn. Only the training videos of each one's first split are used,
in four folds by person. Those are cleaner than test videos, so the input of the fold that is held out gets
seeded mistakes. The script calls the public API alone, so any version of kgaa can be put beside another.
"""

import shutil
import tempfile
import zlib
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import kgaa

FOLDS = 4
WRONG_STEPS, FEATURE_NOISE, NOISE_SECONDS = 0.35, 2.0, 5


class Row(NamedTuple):
    folder: str
    fps: int
    input: str
    alphas: tuple[tuple[float, float], ...] = ((0.2, 0.3),)


ROWS = {
    "50salads-cnn": Row("50salads-cnn/fold1", 3, "features", ((0.05, 0.1), (0.2, 0.3))),
    "breakfast-recognised": Row("breakfast", 15, "noisy-labels"),
    "50salads-recognised": Row("50salads", 30, "noisy-labels"),
    "breakfast-true": Row("breakfast", 15, "labels"),
    "50salads-true": Row("50salads", 30, "labels"),
}


def person(name: str) -> str:
    return name.partition("_")[0] if "_" in name else name.rpartition("-")[0]


def mislabelled(frames: list[str], labels: list[str], rng: np.random.Generator) -> list[str]:
    steps = ((rng.choice(labels) if rng.random() < WRONG_STEPS else a, run) for a, run in groupby(frames))
    return [label for label, run in steps for _ in run]


def noisy(table: np.ndarray, fps: int, rng: np.random.Generator) -> np.ndarray:
    """(D, T) features with noise that lasts a few seconds, in the directions in which they vary."""
    centred, count = table - table.mean(axis=1, keepdims=True), table.shape[1]
    noise = centred @ rng.normal(0, count**-0.5, (count, count // (NOISE_SECONDS * fps) + 1))
    return table + FEATURE_NOISE * noise[:, np.arange(count) // (NOISE_SECONDS * fps)]


def inner_split(source: Path, row: Row, fold: int, folder: Path) -> None:
    names = [Path(line).stem for line in (source / "splits" / "train.split1.bundle").read_text().split()]
    held = set(sorted(set(map(person, names)))[fold::FOLDS])
    labels = (source / "mapping.txt").read_text().split()[1::2]
    for part in ("groundTruth", "splits", "features", "obs-0.2", "obs-0.3"):
        (folder / part).mkdir()
    shutil.copy(source / "mapping.txt", folder)
    for name in names:
        testing, rng = person(name) in held, np.random.default_rng(zlib.crc32(name.encode()))
        truth = Path(shutil.copy(source / "groundTruth" / f"{name}.txt", folder / "groundTruth"))
        with (folder / "splits" / f"{'test' if testing else 'train'}.split1.bundle").open("a") as bundle:
            bundle.write(f"{name}\n")
        if row.input == "features":
            table = np.load(source / "features" / f"{name}.npy").astype(np.float32)
            np.save(folder / "features" / f"{name}.npy", noisy(table, row.fps, rng) if testing else table)
        if row.input == "noisy-labels" and testing:
            frames = mislabelled(truth.read_text().split(), labels, rng)
            for alpha in row.alphas[0]:
                seen = frames[: int(alpha * len(frames))]
                (folder / f"obs-{alpha}" / f"{name}.txt").write_text("\n".join(seen))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--row", "rows", multiple=True, type=click.Choice(list(ROWS)), default=list(ROWS))
@click.option("--fold", "folds", multiple=True, type=click.IntRange(0, FOLDS - 1), default=range(FOLDS))
@click.option("--seed", "seeds", multiple=True, type=int, default=[0])
def main(data: Path, rows: list[str], folds: list[int], seeds: list[int]) -> None:
    for name, row, fold, seed in ((n, ROWS[n], f, s) for n in rows for s in seeds for f in folds):
        with tempfile.TemporaryDirectory() as scratch:
            inner_split(data / row.folder, row, fold, Path(scratch))
            result = kgaa.evaluate(
                scratch,
                cross_validate=True,
                fps=row.fps,
                input=row.input,
                alphas=[alpha for pair in row.alphas for alpha in pair],
                observed=scratch if row.input == "noisy-labels" else None,
                seed=seed,
                cache=Path(scratch, "cache"),
            )
        for pair in row.alphas:
            moc = np.mean([(result.mean(alpha=alpha) or (np.nan,))[0] for alpha in pair])
            print(f"{name} fold {fold} seed {seed} alpha {pair[0]:g},{pair[1]:g}: {moc:.2f}", flush=True)


if __name__ == "__main__":
    main()
