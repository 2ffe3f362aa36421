"""``kgaa extract-features`` and ``kgaa detect-objects``."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

import kgaa
from kgaa.cli.console import terminal
from kgaa.cli.options import (
    RUNNING,
    every_frame_option,
    graph_option,
    json_option,
    ray_option,
    shard_option,
    shared,
    threshold_option,
    until_option,
)


@click.command("extract-features")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--rate",
    type=float,
    metavar="FPS",
    help="Rows a second. Default: 0.47; 2 for an image model; for Inception every frame.",
)
@click.option(
    "--fps", type=float, help="For Inception: read the videos at this frame rate, not at their own."
)
@click.option("--export", metavar="DIR", help="Also write VIDEO.npy, of shape (D, T), for each video.")
@until_option
@shard_option
@ray_option
@shared("backbone", "weights", *RUNNING)
def extract_features(paths: tuple[str, ...], **options: Any) -> None:
    """Compute a backbone's features of videos and folders."""
    from kgaa.reports.text import features_text

    failed: list[Any] = []
    for done in _successes(kgaa.extract_all(paths, progress=terminal.progress, **options), failed):
        terminal.print(f"{done.path}: {features_text(done.value, done.computed)}")
    sys.exit(bool(failed))


@click.command("detect-objects")
@click.argument("paths", metavar="[PATH...]", nargs=-1)
@graph_option
@every_frame_option
@threshold_option
@until_option
@json_option
@shard_option
@ray_option
@shared("detector", *RUNNING)
def detect_objects(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find the graph's objects in videos and folders.

    Without a path, it works on the videos that extract-features has seen.
    """
    from kgaa.reports.text import detections_text

    failed: list[Any] = []
    results = []
    for done in _successes(kgaa.detect_all(paths or None, progress=terminal.progress, **options), failed):
        if as_json:
            results.append({"video": str(done.path), **done.value.to_dict()})
        else:
            terminal.print(f"{done.path}: {detections_text(done.value, done.computed)}")
    if as_json:
        terminal.print(json.dumps(results))
    sys.exit(bool(failed))


def _successes(outcomes: Iterable[Any], failed: list[Any]) -> Iterator[Any]:
    """The videos that went well. Each of the others gets its line, and goes in ``failed``."""
    for outcome in outcomes:
        if outcome.error is None:
            yield outcome
        else:
            terminal.drop_bars(keep="videos")
            terminal.print(f"Error: {outcome.error.line}", err=True)
            failed.append(outcome.path)
