"""The ``kgaa`` command: parse, call the API, print."""

import atexit
import gc
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

import click

import kgaa
from kgaa.console import Console, prompt_interrupt
from kgaa.errors import GraphError, KgaaError, cause

console = Console()

_SHARED = {
    "cache": ("DIR", "Where results are kept. Default: your user's cache folder."),
    "device": ("auto|cpu|cuda[:N]", "Default: CUDA if there is one. A batch takes a list, by default all."),
    "precision": ("auto|fp32|bf16|fp16", "Default: the fastest that agrees with fp32 on this machine."),
    "decoder": ("pyav|decord", "Default: pyav."),
    "backbone": ("NAME", "i3d-r50 (default) or i3d-r50-imagenet."),
    "weights": ("FILE", "The backbone's weights, in place of a download."),
    "detector": ("ID_OR_FOLDER", "A transformers detection model. Default: Grounding DINO tiny."),
}
_RUNNING = ("decoder", "device", "precision", "cache")


def shared(*names: str) -> Callable[[Any], Any]:
    """Options that are the same wherever they apply. The API reads their variables."""

    def decorate(command: Any) -> Any:
        for name in reversed(names):
            metavar, text = _SHARED[name]
            command = click.option(f"--{name}", metavar=metavar, help=f"{text} [KGAA_{name.upper()}]")(
                command
            )
        return command

    return decorate


until_option = click.option(
    "--until", type=float, metavar="SECONDS", help="Look only this far into the video."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
graph_option = click.option("--graph", metavar="FILE", help="Your own knowledge graph.")
every_frame_option = click.option(
    "--every-frame", is_flag=True, help="Detect in all frames, not on a time grid."
)
threshold_option = click.option("--threshold", type=float, help="The lowest detection score that counts.")
shard_option = click.option(
    "--shard", metavar="I/N", help="Take one of N parts of the videos, in a job array."
)
ray_option = click.option(
    "--ray", metavar="ADDRESS", help="Spread the videos over a Ray cluster, or `local`."
)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Show notices while a command runs, and turn a failure into one line."""
        log = logging.getLogger("kgaa")
        level, propagate = log.level, log.propagate
        log.addHandler(console)
        log.setLevel(logging.INFO)
        log.propagate = False
        try:
            with prompt_interrupt():
                return super().invoke(ctx)
        except KgaaError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(
                f"{where}{cause(error)}; check the path, its permissions and free space"
            ) from error
        finally:
            console.drop_bars()
            log.removeHandler(console)
            log.setLevel(level)
            log.propagate = propagate


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="kgaa")
def main() -> None:
    """Watch the first seconds of a task, and say which steps come next, when, and why."""
    atexit.register(gc.freeze)  # spares the search for garbage on the way out


@main.command("extract-features")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--rate", type=float, metavar="FPS", help="Rows a second. Default: 0.47, windows side by side.")
@click.option("--export", metavar="DIR", help="Also write VIDEO.npy, of shape (D, T), for each video.")
@until_option
@shard_option
@ray_option
@shared("backbone", "weights", *_RUNNING)
def extract_features(paths: tuple[str, ...], **options: Any) -> None:
    """Compute I3D features of videos and folders."""
    from kgaa.reports.text import features_text

    failed: list[Any] = []
    for done in _successes(kgaa.extract_all(paths, progress=console.progress, **options), failed):
        console.print(f"{done.path}: {features_text(done.value, done.computed)}")
    sys.exit(bool(failed))


@main.command("detect-objects")
@click.argument("paths", metavar="[PATH...]", nargs=-1)
@graph_option
@every_frame_option
@threshold_option
@until_option
@json_option
@shard_option
@ray_option
@shared("detector", *_RUNNING)
def detect_objects(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find the graph's objects in videos and folders.

    Without a path, it works on the videos that extract-features has seen.
    """
    from kgaa.reports.text import detections_text

    failed: list[Any] = []
    results = []
    for done in _successes(kgaa.detect_all(paths or None, progress=console.progress, **options), failed):
        if as_json:
            results.append({"video": str(done.path), **done.value.to_dict()})
        else:
            console.print(f"{done.path}: {detections_text(done.value, done.computed)}")
    if as_json:
        console.print(json.dumps(results))
    sys.exit(bool(failed))


def _successes(outcomes: Iterable[Any], failed: list[Any]) -> Iterator[Any]:
    """The videos that went well. Each of the others gets its line, and goes in ``failed``."""
    for outcome in outcomes:
        if outcome.error is None:
            yield outcome
        else:
            console.drop_bars(keep="videos")
            console.print(f"Error: {outcome.error}", err=True)
            failed.append(outcome.path)


@main.command()
@click.argument("clip")
@click.option("--beta", type=float, help="The share of the whole activity to forecast. Default: 0.5.")
@click.option(
    "--alpha", type=float, help="The share of it that was observed. Default: the model estimates it."
)
@click.option("--horizon", type=float, metavar="SECONDS", help="How far to forecast, in place of --beta.")
@until_option
@click.option("--model", metavar="DIR", help="A model from `kgaa train`. Default: the starter model.")
@click.option("--objects", multiple=True, metavar="A,B", help="Objects that you know are there.")
@click.option("--observed", metavar="STEPS.csv", help="The steps so far: start, end and action.")
@click.option("--fps", type=float, help="The rate at which --observed counts frames, if it does.")
@graph_option
@every_frame_option
@threshold_option
@json_option
@shared("backbone", "weights", "detector", *_RUNNING)
def anticipate(clip: str, as_json: bool, **options: Any) -> None:
    """Forecast the steps that follow a clip."""
    from kgaa.reports.text import forecast_text

    question = {
        name: options.pop(name)
        for name in ("beta", "alpha", "horizon", "until", "objects", "observed", "fps")
    }
    forecast = kgaa.load(progress=console.progress, **options).anticipate(clip, **question)
    console.print(json.dumps(forecast.to_dict()) if as_json else forecast_text(forecast))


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
            "--rate", type=float, metavar="FPS", help="Feature rows a second, from videos. Default: 0.47."
        ),
        click.option("--seed", type=int, help="Default: 0."),
        click.option("--force", is_flag=True, help="Replace a model that is already in --out."),
        shared("backbone", "weights", "detector", *_RUNNING),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@main.command()
@click.option("--out", required=True, metavar="DIR", help="Where to write the model.")
@click.option(
    "--split", type=int, metavar="K", help="Train on this split's training videos. Default: all videos."
)
@click.option("--about", metavar="TEXT", help="The note that each of the model's forecasts carries.")
@training_options
def train(dataset: str, out: str, **options: Any) -> None:
    """Train a model on annotated videos, an MS-TCN folder or the Breakfast download.

    After an interruption, the same command goes on where it stopped.
    """
    model = kgaa.train(dataset, out, progress=console.progress, **options)
    record = model.training
    console.print(
        f"{out}: {len(model.labels)} actions from the {model.input} of {record['videos']} videos, "
        f"epoch {record['best_epoch']}"
    )


@main.command()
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
@click.option(
    "--baseline", "baselines", multiple=True, metavar="NAME", help="Also train futr, paper or graph-only."
)
@click.option("--out", metavar="DIR", help="Keep the models of --cross-validate here, and reuse them.")
@training_options
def evaluate(dataset: str, as_json: bool, **options: Any) -> None:
    """Score forecasts by the standard protocol, beside the baselines."""
    from kgaa.reports.text import evaluation_text

    evaluation = kgaa.evaluate(dataset, progress=console.progress, **options)
    console.print(json.dumps(evaluation.to_dict()) if as_json else evaluation_text(evaluation))


@main.group()
def graph() -> None:
    """Work with knowledge graphs."""


@graph.command()
@click.argument("file", required=False)
def check(file: str | None) -> None:
    """Name each mistake in a graph file and where it is.

    Without a file, it checks the kitchen graph and prints its path, for you to copy.
    """
    from kgaa.knowledge.files import KITCHEN
    from kgaa.knowledge.graph import KINDS

    problems = kgaa.check_graph(file)
    for problem in problems:
        console.print(str(problem))
    if errors := sum(problem.is_error for problem in problems):
        raise GraphError(f"{file}: {errors} {'mistake' if errors == 1 else 'mistakes'} to correct")
    checked = kgaa.load_graph(file)
    counts = ", ".join(f"{len(checked.of_kind(kind))} {kind}s" for kind in KINDS)
    console.print(f"{file or KITCHEN}: no mistakes ({counts}, {len(checked.edges)} edges)")


@graph.command()
@click.argument("dataset")
@click.option(
    "--out", type=click.File("x", "utf-8"), default="-", help="A new file to write. Default: print it."
)
@click.option("--fps", type=float, help="The rate at which the annotations count frames, if they do.")
@shared("cache")
def draft(dataset: str, out: TextIO, **options: Any) -> None:
    """Write a first graph for a data set's actions, for you to edit and pass with --graph."""
    text = kgaa.graph_text(kgaa.draft_graph(dataset, **options))
    out.write(f"# Drafted by kgaa from the actions' names. Edit it, and run `kgaa graph check`.\n{text}")


@main.group()
def cache() -> None:
    """Look into the cache, or free room in it."""


@cache.command()
@shared("cache")
def info(cache: str | None) -> None:
    """Show what the cache holds."""
    from kgaa.pipeline.settings import settings_from
    from kgaa.reports.text import usage_text

    console.print(f"{settings_from(cache=cache).cache.root}\n{usage_text(kgaa.cache_info(cache))}")


@cache.command()
@click.option("--older-than", type=float, metavar="DAYS", help="Also remove results made before then.")
@click.option("--all", "everything", is_flag=True, help="Remove everything, downloads too.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@shared("cache")
def prune(**options: Any) -> None:
    """Remove the results of deleted and overwritten videos."""
    from kgaa.reports.text import usage_text

    removed = kgaa.prune_cache(**options)
    heading = "Would remove:" if options["dry_run"] else "Removed:"
    console.print(f"{heading}\n{usage_text(removed)}" if removed else "Nothing to remove.")
