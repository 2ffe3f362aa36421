"""The command line's terminal: progress bars and notices on standard error, and Ctrl-C."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

_QUIET_SECONDS = 10.0
_GRACE_SECONDS = 1.0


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


terminal = Console()


@contextmanager
def prompt_interrupt() -> Iterator[None]:
    """Ctrl-C ends the process within a second, even inside a long call into a library.

    Python hears of a signal only when such a call returns. Every file is whole or absent, so leaving is safe.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    (heard, told), over = socket.socketpair(), threading.Event()

    def watch() -> None:
        while signals := heard.recv(16):
            if signal.SIGINT in signals and not over.wait(_GRACE_SECONDS):
                os.write(2, b"\nAborted!\n")
                os._exit(1)

    told.setblocking(False)
    before, watcher = signal.set_wakeup_fd(told.fileno()), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        over.set()
        told.close()
        watcher.join()
        heard.close()
