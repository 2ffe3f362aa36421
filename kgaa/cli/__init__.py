"""The ``kgaa`` command: parse, call the API, print."""

import atexit
import gc
import logging
import sys
from typing import Any

import click

from kgaa.cli import forecasts, stages, training, upkeep
from kgaa.cli.console import prompt_interrupt, terminal
from kgaa.errors import KgaaError, cause

_COMMANDS = [
    *(stages.extract_features, stages.detect_objects),
    *(forecasts.anticipate, forecasts.watch, forecasts.segment, forecasts.suggest),
    *(training.train, training.evaluate),
    *(upkeep.graph, upkeep.cache),
]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Show notices while a command runs, and turn a failure into one line."""
        log = logging.getLogger("kgaa")
        level, propagate = log.level, log.propagate
        log.addHandler(terminal)
        log.setLevel(logging.INFO)
        log.propagate = False
        try:
            with prompt_interrupt():
                return super().invoke(ctx)
        except KgaaError as error:
            raise click.ClickException(error.line) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(
                f"{where}{cause(error)}; check the path, its permissions and free space"
            ) from error
        finally:
            terminal.drop_bars()
            log.removeHandler(terminal)
            log.setLevel(level)
            log.propagate = propagate


@click.group(
    cls=Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="kgaa")
def main() -> None:
    """Watch a task, and say what is happening, which steps come next, when, and why."""
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Spare the search for garbage on the way out, unless Triton would print all that is left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()
