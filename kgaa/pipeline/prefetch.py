"""Overlaps decoding with compute, and one computation with the next."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Generator[T, None, None], depth: int) -> Generator[T, None, None]:
    """Make ``items`` on another thread, at most ``depth`` ahead of the caller."""
    ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(depth)
    stop = threading.Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if stop.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    thread = threading.Thread(target=produce, name="kgaa-decoder", daemon=True)
    thread.start()
    try:
        while isinstance(entry := ready.get(), tuple):
            yield entry[0]
        if entry is not None:
            raise entry
    finally:
        stop.set()
        while not ready.empty():  # make room, so that the producer comes to its check
            ready.get()
        thread.join(timeout=1)  # it may be far from its next item, and Ctrl-C should not wait for that


def in_order(calls: Iterable[Callable[[], T]], threads: int) -> Generator[T, None, None]:
    """The results of ``calls``, of which ``threads`` run at once."""
    if threads == 1:
        yield from (call() for call in calls)
        return
    executor, running = ThreadPoolExecutor(threads, "kgaa-network"), deque[Future[T]]()
    try:
        for call in calls:
            running.append(executor.submit(call))
            if len(running) > 2 * threads:  # so that no thread waits for a slower one
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        executor.shutdown(cancel_futures=True)
