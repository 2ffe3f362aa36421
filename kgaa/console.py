"""The command line's progress bars and notices, on standard error."""

import logging
import sys
import time
from typing import Any

import click

_QUIET_SECONDS = 10.0


class Console(logging.Handler):
    """Bars on a terminal. In a log file, a plain line when ten seconds have passed without output."""

    def __init__(self) -> None:
        super().__init__()
        self._bars: dict[str, Any] = {}
        self._last_output = time.monotonic()

    def progress(self, task: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            if time.monotonic() - self._last_output > _QUIET_SECONDS:
                self.print(f"{task}: {done} of {total or '?'}", err=True)
        elif done == total:
            self._finish(task)
        elif total != 1:
            from tqdm import tqdm

            if task not in self._bars:
                self._bars[task] = tqdm(desc=task, total=total or None, initial=done, leave=False, unit="")
            self._bars[task].update(done - self._bars[task].n)

    def print(self, text: str, err: bool = False) -> None:
        """Write a line without tearing the bars."""
        for bar in self._bars.values():
            bar.clear()
        click.echo(text.encode(errors="replace").decode(), err=err)
        for bar in self._bars.values():
            bar.refresh()
        if err:
            self._last_output = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        self.print(record.getMessage(), err=True)

    def drop_bars(self, keep: str | None = None) -> None:
        """Take away the bars of work that was given up."""
        for task in [task for task in self._bars if task != keep]:
            self._finish(task)

    def _finish(self, task: str) -> None:
        if (bar := self._bars.pop(task, None)) is not None:
            bar.close()
