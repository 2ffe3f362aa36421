"""``kgaa train`` and ``kgaa evaluate``."""

import json
from typing import Any

import click

import kgaa
from kgaa.cli.console import terminal
from kgaa.cli.options import RUNNING, json_option, output_option, shared
from kgaa.reports.files import PICTURES


def training_options(command: Any) -> Any:
    """What ``train`` and ``evaluate --cross-validate`` share."""
    options = [
        click.argument("dataset"),
        click.option("--fps", type=float, help="The rate at which the data set's files count frames."),
        click.option(
            "--input",
            metavar="KIND",
            help="features (default, if there are any or videos), labels, noisy-labels or sightings.",
        ),
        click.option("--preset", metavar="NAME", help="default, paper (as published) or graph-only."),
        click.option(
            "--graph", metavar="FILE", help="Your own knowledge graph. Default: one drafted from the labels."
        ),
        click.option("--no-knowledge", "knowledge", flag_value=False, default=True, help="Use no graph."),
        click.option("--epochs", type=int, help="Default: the preset's."),
        click.option("--width", type=int, help="The transformer's width. Default: the preset's."),
        click.option("--train-videos", type=int, metavar="N", help="Use only N of the training videos."),
        click.option(
            "--rate",
            type=float,
            metavar="FPS",
            help="Feature rows a second, from videos. Default: 0.47; 2 for an image model; 5 for Inception.",
        ),
        click.option("--seed", type=int, help="Default: 0."),
        click.option("--force", is_flag=True, help="Replace a model that is already in --out."),
        shared("backbone", "weights", "detector", *RUNNING),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.option("--out", required=True, metavar="DIR", help="Where to write the model.")
@click.option(
    "--split", type=int, metavar="K", help="Train on this split's training videos. Default: all videos."
)
@click.option("--about", metavar="TEXT", help="The note that each of the model's forecasts carries.")
@training_options
def train(dataset: str, out: str, **options: Any) -> None:
    """Train a model of your own task.

    DATASET is a folder of annotated videos, an MS-TCN folder or the Breakfast download.
    After an interruption, the same command goes on where it stopped.
    """
    from kgaa.reports.verdict import verdict_text

    model = kgaa.train(dataset, out, progress=terminal.progress, **options)
    reads_files = (
        "features" in model.recipes
        and model.recipes["features"].sample is not None
        and len(model.recipes) == 1
    )
    terminal.print(verdict_text(out, len(model.labels), model.input, model.training, reads_files))


@click.command()
@click.option("--model", metavar="DIR", help="Score this model. It is never trained.")
@click.option("--predictions", metavar="DIR", help="Score the forecasts in DIR/obs-ALPHA/VIDEO.txt.")
@click.option("--cross-validate", is_flag=True, help="Train and score a model for each split.")
@click.option("--split", type=int, metavar="K", help="Default: the model's own, or else all.")
@click.option(
    "--alpha", "alphas", type=float, multiple=True, help="The share observed. Default: 0.2 and 0.3."
)
@click.option("--observed", metavar="DIR", help="A recogniser's labels, in DIR/obs-ALPHA/VIDEO.txt.")
@click.option("--save-predictions", metavar="DIR", help="Write the model's forecasts, for --predictions.")
@json_option
@output_option("--plot", PICTURES, "Draw the table, the confusions, and the best and worst videos")
@click.option(
    "--baseline", "baselines", multiple=True, metavar="NAME", help="Also train futr, paper or graph-only."
)
@click.option("--out", metavar="DIR", help="Keep the models of --cross-validate here, and reuse them.")
@training_options
def evaluate(dataset: str, as_json: bool, plot: str | None, **options: Any) -> None:
    """Score how a model follows a task, and its forecasts by the standard protocol."""
    from kgaa.reports.text import evaluation_text

    evaluation = kgaa.evaluate(dataset, progress=terminal.progress, **options)
    terminal.print(json.dumps(evaluation.to_dict()) if as_json else evaluation_text(evaluation))
    if plot:
        kgaa.plot_evaluation(evaluation, plot)
