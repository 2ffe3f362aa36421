"""``kgaa anticipate``, ``kgaa suggest``, ``kgaa watch`` and ``kgaa segment``."""

import json
from contextlib import closing
from typing import Any

import click

import kgaa
from kgaa.cli.console import terminal
from kgaa.cli.options import (
    RUNNING,
    check_spared,
    every_frame_option,
    graph_option,
    json_option,
    output_option,
    shared,
    threshold_option,
    until_option,
)
from kgaa.reports.files import ANNOTATIONS, FORECASTS, PAGES, PICTURES, TIMELINES

_FOR_LOADING = "model", "graph", "threshold", "every_frame", "backbone", "weights", "detector", *RUNNING

beta_option = click.option(
    "--beta", type=float, help="The share of the whole activity to forecast. Default: 0.5."
)
horizon_option = click.option(
    "--horizon", type=float, metavar="SECONDS", help="How far to forecast, in place of --beta."
)
observed_option = click.option(
    "--observed", metavar="STEPS.csv", help="The steps so far: start, end and action."
)
fps_option = click.option(
    "--fps", type=float, help="The rate at which a steps file counts frames, if it does."
)


def model_options(command: Any) -> Any:
    options = [
        click.option("--model", metavar="DIR", help="A model from `kgaa train`. Default: the starter model."),
        click.option("--objects", multiple=True, metavar="A,B", help="Objects that you know are there."),
        graph_option,
        threshold_option,
        json_option,
        shared("backbone", "weights", "detector", *RUNNING),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _load(options: dict[str, Any]) -> "kgaa.Forecaster":
    """Takes the model's options out, and leaves the question's."""
    return kgaa.load(
        progress=terminal.progress, **{name: options.pop(name) for name in _FOR_LOADING if name in options}
    )


@click.command()
@click.argument("clip")
@beta_option
@click.option(
    "--alpha", type=float, help="The share of it that was observed. Default: the model estimates it."
)
@horizon_option
@until_option
@observed_option
@click.option("--truth", metavar="STEPS.csv", help="What really happened, to set beside the forecast.")
@fps_option
@output_option("--plot", PICTURES, "Draw the timeline")
@output_option("--report", PAGES, "Write a page that shows why")
@output_option("--export", FORECASTS, "Write the steps")
@every_frame_option
@model_options
def anticipate(
    clip: str,
    as_json: bool,
    truth: str | None,
    plot: str | None,
    report: str | None,
    export: str | None,
    **options: Any,
) -> None:
    """Say what is happening at the end of a clip, and what follows."""
    from kgaa.reports.text import forecast_text

    check_spared(export, truth, options["observed"])
    model = _load(options)
    why = model.explain(clip, truth=truth, **options) if truth or plot or report else None
    forecast = why.forecast if why else model.anticipate(clip, **options)
    terminal.print(
        json.dumps(forecast.to_dict()) if as_json else forecast_text(forecast, why.accuracy if why else None)
    )
    if why and plot:
        kgaa.plot_forecast(why, plot)
    if why and report:
        kgaa.write_report(why, report)
    if export:
        kgaa.export_forecast(forecast, export)


@click.command()
@click.argument("clip")
@click.option("--library", required=True, metavar="DIR", help="The footage to choose from.")
@click.option("--surprise", is_flag=True, help="Rank what could follow but is not expected.")
@click.option("--top", type=int, default=10, metavar="N", help="How many to give. Default: 10.")
@output_option("--export", TIMELINES, "Write the clip and the suggestions as a timeline")
@until_option
@observed_option
@fps_option
@model_options
def suggest(clip: str, as_json: bool, export: str | None, **options: Any) -> None:
    """Rank a library's footage by how well it continues a clip."""
    from kgaa.reports.text import ranking_text

    ranking = _load(options).suggest(clip, **options)
    if ranking.reason:
        terminal.print(f"No suggestions: {ranking.reason}.", err=as_json)
    if as_json or ranking.suggestions:
        terminal.print(json.dumps(ranking.to_list()) if as_json else ranking_text(ranking))
    if export:
        kgaa.export_timeline(ranking, export)


@click.command(context_settings={"allow_extra_args": True})
@click.argument("source", envvar="KGAA_SOURCE")
@beta_option
@horizon_option
@click.option(
    "--timeout", default=10.0, metavar="SECONDS", help="Open a silent stream again after this. Default: 10."
)
@click.option(
    "--patience", default=60.0, metavar="SECONDS", help="Give it up after this; inf is never. Default: 60."
)
@model_options
def watch(source: str, as_json: bool, **options: Any) -> None:
    """Follow a task live, from a camera, a stream or a file.

    SOURCE is a camera's number or device, an address such as rtsp://HOST/PATH, a video or a feature file. Set
    KGAA_SOURCE in its place to keep a password out of the list of processes.
    """
    from kgaa.reports.text import live_text

    if click.get_current_context().args:  # click's own message would quote them, password and all
        raise click.UsageError("give one SOURCE, in quotes if it has spaces")
    with closing(_load(options).watch(source, **options)) as forecasts:
        for number, forecast in enumerate(forecasts):
            if not number and not as_json:
                terminal.print(forecast.models["about"], err=True)
            terminal.print(json.dumps(forecast.to_dict()) if as_json else live_text(forecast))


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--model", required=True, metavar="DIR", help="A model from `kgaa train`.")
@click.option("--export", metavar="DIR", help="Write annotation files here. None is ever replaced.")
@click.option(
    "--format", type=click.Choice(ANNOTATIONS, case_sensitive=False), help="For --export. Default: csv."
)
@click.option("--fps", type=float, help="The frameRate of your Label Studio project. Default: 24, as there.")
@json_option
@shared("backbone", "weights", *RUNNING)
def segment(
    paths: tuple[str, ...],
    as_json: bool,
    export: str | None,
    format: str | None,
    fps: float | None,
    **options: Any,
) -> None:
    """Label the steps of whole videos and folders, to correct and train on."""
    from kgaa.apps.exports import annotation_files
    from kgaa.reports.text import doubts_text, segmentation_text

    if (format or fps) and not export:
        raise click.UsageError("--format and --fps are for --export; give it a folder")
    model, found = _load(options), []
    videos, format = model.inputs(paths), format or "csv"
    if export:
        annotation_files(videos, export, format, fps)  # a refusal should come before the work
    for each in model.segment(videos):
        if each.error or not as_json:
            terminal.print(each.error or segmentation_text(each), err=bool(each.error))
        found += [] if each.error else [each]
    if as_json:
        terminal.print(json.dumps([each.to_dict() for each in found]))
    if found[1:]:
        terminal.print(doubts_text(found), err=as_json)
    if export and found:
        first, *others = kgaa.export_annotations(found, export, format=format, fps=fps)
        terminal.print(f"Wrote {first}{f' and {len(others)} more' * bool(others)}.", err=True)
    if len(found) < len(videos):
        raise click.ClickException(f"{len(videos) - len(found)} of {len(videos)} videos could not be read")
