"""The options that several commands share."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from kgaa.errors import OptionError
from kgaa.reports.files import suffix_of

_SHARED = {
    "cache": ("DIR", "Where results are kept. Default: your user's cache folder."),
    "device": ("auto|cpu|cuda[:N]", "Default: CUDA if there is one. A batch takes a list, by default all."),
    "precision": ("auto|fp32|bf16|fp16", "Default: the fastest that agrees with fp32 on this machine."),
    "runtime": ("auto|openvino|torch", "Default: on a CPU OpenVINO, or torch with a notice if that fails."),
    "decoder": ("pyav|decord", "Default: pyav."),
    "backbone": (
        "NAME",
        "i3d-r50 (default), dinov2, siglip2, i3d-r50-imagenet, i3d-inception, i3d-inception-two-stream, "
        "or a transformers image model's name or folder.",
    ),
    "weights": ("PATH", "The backbone's weights, in place of a download."),
    "detector": ("ID_OR_FOLDER", "A transformers detection model. Default: Grounding DINO tiny."),
}
RUNNING = ("decoder", "device", "precision", "runtime", "cache")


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


def output_option(
    name: str, suffixes: Collection[str], text: str, default: str | None = None
) -> Callable[[Any], Any]:
    """A file to write. A wrong suffix is refused before the work, not after it."""

    def check(_context: click.Context, _option: click.Parameter, file: str | None) -> str | None:
        if file is not None:
            suffix_of(file, suffixes)
        return file

    return click.option(
        name, metavar="FILE", callback=check, default=default, help=f"{text}: {', '.join(suffixes)}."
    )


def check_spared(output: str | None, *inputs: str | None) -> None:
    if output and any(each and Path(each).resolve() == Path(output).resolve() for each in inputs):
        raise OptionError(f"{output}: this is also an input, and would be lost; choose another name")
