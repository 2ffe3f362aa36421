"""``kgaa graph`` and ``kgaa cache``."""

from pathlib import Path
from typing import Any, TextIO

import click

import kgaa
from kgaa.cli.console import terminal
from kgaa.cli.options import output_option, shared
from kgaa.errors import GraphError
from kgaa.reports.files import PICTURES


@click.group()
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
        terminal.print(str(problem))
    if errors := sum(problem.is_error for problem in problems):
        raise GraphError(f"{file}: {errors} {'mistake' if errors == 1 else 'mistakes'} to correct")
    checked = kgaa.load_graph(file)
    counts = ", ".join(f"{len(checked.of_kind(kind))} {kind}s" for kind in KINDS)
    terminal.print(f"{file or KITCHEN}: no mistakes ({counts}, {len(checked.edges)} edges)")


@graph.command()
@click.argument("source", metavar="[FILE|MODEL]", required=False)
@output_option("--out", PICTURES, "Where to draw it, by default graph.svg", "graph.svg")
@click.option("--around", multiple=True, metavar="A,B", help="Draw only the ways through these nodes.")
def show(source: str | None, out: str, around: tuple[str, ...]) -> None:
    """Draw a graph file, a model's graph, or else the kitchen graph."""
    drawn = kgaa.load(source).graph if source and Path(source).is_dir() else kgaa.load_graph(source)
    kgaa.plot_graph(drawn, out, [word for text in around for word in text.split(",") if word.strip()])
    terminal.print(out)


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


@click.group()
def cache() -> None:
    """Look into the cache, or free room in it."""


@cache.command()
@shared("cache")
def info(cache: str | None) -> None:
    """Show what the cache holds."""
    from kgaa.reports.text import usage_text
    from kgaa.settings import settings_from

    terminal.print(f"{settings_from(cache=cache).cache.root}\n{usage_text(kgaa.cache_info(cache))}")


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
    terminal.print(f"{heading}\n{usage_text(removed)}" if removed else "Nothing to remove.")
