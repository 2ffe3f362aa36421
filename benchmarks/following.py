"""Follows the test people of CaptainCook4D's five recipes, live and with ``segment``.

python benchmarks/following.py CAPTAINCOOK [--validation] [--split K] [--models DIR]

With --validation no test take is read: thirds of split 1's training takes are left out in turn.
"""

import csv
import tempfile
from pathlib import Path

import click
import numpy as np

import kgaa

FOLDS = 3
SHOWN = (
    *("now", "blind_now", "next", "blind_next", "now_calibration_error", "next_calibration_error"),
    *("next_in_range", "remaining_in_range", "segment_accuracy", "segment_edit", "segment_f1"),
)


def mistakes(data: Path) -> tuple[set[str], set[str]]:
    """The recordings with an order error or a missing step, and each missing step as RECORDING/STEP."""
    with (data / "all-recipes" / "error_annotations.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "1" in (row["Order Error"], row["Missing Step"])]
    missing = {f"{row['recording_id']}/s{row['step_id']}" for row in rows if row["Missing Step"] == "1"}
    return {row["recording_id"] for row in rows}, missing


def inner_splits(recipe: Path, folder: Path) -> Path:
    names = (recipe / "splits" / "train.split1.bundle").read_text().split()
    for part, suffix in {"groundTruth": ".txt", "features": ".npy"}.items():
        (folder / part).mkdir(parents=True)
        for file in (Path(part, name).with_suffix(suffix) for name in names):
            (folder / file).symlink_to((recipe / file).absolute())
    (folder / "splits").mkdir()
    for fold in range(FOLDS):
        held = names[fold::FOLDS]
        for side, own in {"test": held, "train": [name for name in names if name not in held]}.items():
            (folder / "splits" / f"{side}.split{fold + 1}.bundle").write_text("\n".join(own))
    return folder


def report(title: str, results: dict[str, kgaa.Evaluation], data: Path) -> None:
    followed = {name: result.following for name, result in results.items() if result.following}
    table = {name: [own.figures[figure] or np.nan for figure in SHOWN] for name, own in followed.items()}
    print(f"\n{title}\n{'':24}", *SHOWN, "moc")
    for name, row in table.items():
        row.append((results[name].mean() or (np.nan,))[0])
    for name, row in (*table.items(), ("mean", np.mean(list(table.values()), axis=0))):
        print(f"{name:24}", *(f"{value:.3f}" if value < 1 else f"{value:.1f}" for value in row))

    faulty, missing = mistakes(data)
    alerts = {
        video.partition("_")[2]: own for each in followed.values() for video, own in each.alerts.items()
    }
    clean = [bool(own) for recording, own in alerts.items() if recording not in faulty]
    raised = {
        f"{recording}/{alert.action.partition('_')[0]}" for recording, own in alerts.items() for alert in own
    }
    skips = {skip for skip in missing if skip.partition("/")[0] in alerts}
    print(f"Alerts in {sum(clean)} of {len(clean)} clean takes.")
    print(f"Skips caught: {len(skips & raised)} of {len(skips)}.")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--validation", is_flag=True)
@click.option("--split", "splits", type=int, multiple=True)
@click.option("--models", type=click.Path(path_type=Path), help="Keep the models here, and reuse them.")
def main(data: Path, validation: bool, splits: tuple[int, ...], models: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recipes = {folder.parent.name: folder.parent for folder in sorted(data.glob("*/splits"))}
        if validation:
            recipes = {name: inner_splits(folder, Path(scratch, name)) for name, folder in recipes.items()}
        for split in splits or ([None] if validation else [1, 2]):
            results = {
                name: kgaa.evaluate(
                    folder, cross_validate=True, fps=1, split=split, out=models and models / name
                )
                for name, folder in recipes.items()
            }
            report(f"{'Validation' if validation else 'Test'}, split {split or 'all'}", results, data)


if __name__ == "__main__":
    main()
