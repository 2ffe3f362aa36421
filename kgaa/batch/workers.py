"""Spreading a batch over processes: one for each device of this machine, or a Ray cluster's."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kgaa.batch.job import Job, Outcome
from kgaa.errors import KgaaError, OptionError, VideoError, cause
from kgaa.privacy import quiet_ray
from kgaa.runtime.openvino_runtime import thread_limit

Task = tuple[Path, Path | None]
"""A video, and where to export its features."""

DIED = "a worker died, perhaps for lack of memory"

_AHEAD = 8
"""Videos handed out for each worker, so that one long video does not leave the others idle."""
_MOST_CORES = 4
_MANY_VIDEOS, _MOST_CPU_WORKERS = 24, 2
"""More workers could take the feature stage past 2 GB."""
_RETRIES = 3

_device: str | None = None


class Pool(NamedTuple):
    submit: Callable[[Path, Path | None], Callable[[], Outcome[Any]]]
    """Hands a video out, and gives the function that waits for its outcome."""
    size: int


def spread(
    tasks: Sequence[Task], workers: AbstractContextManager[Pool], converted: bool = False
) -> Generator[Outcome[Any], None, None]:
    """The outcomes in order. Unless ``converted``, the first video goes alone, to convert the network."""
    with workers as pool:
        waiting: deque[tuple[Path, Callable[[], Outcome[Any]]]] = deque()
        for number, (path, export) in enumerate(tasks, start=1):
            waiting.append((path, pool.submit(path.absolute(), export and export.absolute())))
            while len(waiting) > (
                _AHEAD * pool.size if (converted or number > 1) and number < len(tasks) else 0
            ):
                named, wait = waiting.popleft()
                yield replace(wait(), path=named)


def on_own_cores(job: Job, tasks: Sequence[Task]) -> Generator[Outcome[Any], None, None]:
    """In this process, until a video turns out not to be cached and many are left. Those go to a few workers.

    One window does not keep every core busy, least of all between short videos.
    """
    for done, task in enumerate(tasks, start=1):
        yield (outcome := job(*task))
        if outcome.computed and len(tasks) - done >= _MANY_VIDEOS and (count := _cpu_workers()) > 1:
            yield from spread(tasks[done:], on_devices(job, ["cpu"] * count), converted=True)
            return


def _cpu_workers() -> int:
    return 1 if multiprocessing.current_process().daemon else min(_cores(), _MOST_CPU_WORKERS)


def _cores() -> int:
    import loky

    return thread_limit() or loky.cpu_count()


@contextmanager
def on_devices(job: Job, devices: list[str]) -> Iterator[Pool]:
    import loky

    free, threads = loky.backend.get_context().SimpleQueue(), max(1, _cores() // len(devices))
    for device in devices:
        free.put((device, threads))
    executor, job = processes(len(devices), _take, free), job.for_workers()

    def submit(path: Path, export: Path | None) -> Callable[[], Outcome[Any]]:
        return executor.submit(_on_own_device, job, path, export).result

    try:
        yield Pool(submit, len(devices))
    except BrokenExecutor as error:
        raise KgaaError(f"{DIED}; run again to go on from there") from error
    finally:
        executor.shutdown(kill_workers=True)


def _take(free: Any) -> None:
    global _device
    _device, threads = free.get()
    os.environ["OMP_NUM_THREADS"] = str(threads)


def processes(count: int, prepare: Callable[[Any], None], argument: Any) -> Any:
    """An executor whose processes each call ``prepare`` first, and end with this one."""
    import loky  # unlike multiprocessing, it does not run the caller's script again

    patient = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # or it takes a network that was loaded for a leak
    return loky.ProcessPoolExecutor(count, initializer=_start, initargs=(prepare, argument), env=patient)


def _start(prepare: Callable[[Any], None], argument: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller hears Ctrl-C too, and ends the workers

    def follow(parent: int) -> None:
        """A worker whose caller was killed would otherwise hold its GPU for good."""
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=follow, args=(os.getppid(),), daemon=True).start()
    prepare(argument)


def _on_own_device(job: Job, path: Path, export: Path | None) -> Outcome[Any]:
    return replace(job, settings=replace(job.settings, device=str(_device)))(path, export)


@contextmanager
def on_ray(job: Job, address: str) -> Iterator[Pool]:
    """Workers outlive their tasks, and keep their networks. A task whose worker dies goes to another."""
    root = job.settings.cache.root.absolute()
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=root, prefix=".run-") as token:
        job = job.for_workers(Path(token.name))
        with _connected(address) as ray:
            needs, size = _needs(ray, job.settings.device)
            remote = ray.remote(max_calls=0, max_retries=_RETRIES, **needs)(_call)

            def wait(path: Path, result: Any) -> Outcome[Any]:
                try:
                    return ray.get(result)
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from None
                except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                    why = f"{path}: {_RETRIES + 1} workers died on it; check the file and their memory"
                    return Outcome(path, error=VideoError(why))
                except ray.exceptions.RayError as error:
                    raise KgaaError(f"{address}: Ray failed ({cause(error)}); run again to go on") from error

            yield Pool(lambda path, export: partial(wait, path, remote.remote(job, path, export)), size)


def _call(job: Job, path: Path, export: Path | None) -> Outcome[Any]:
    return job(path, export)


def _needs(ray: Any, device: str) -> tuple[dict[str, int], int]:
    """What a worker takes of the cluster, a GPU or a few cores, and how many workers there is room for."""
    if device not in ("auto", "cpu", "cuda"):
        raise OptionError(f"Ray hands out the devices, so {device!r} cannot be used; use auto, cpu or cuda")
    total = ray.cluster_resources()
    if device == "cuda" and not total.get("GPU"):
        raise OptionError("the Ray cluster has no GPU; use --device cpu")
    if device != "cpu" and total.get("GPU"):
        return {"num_gpus": 1, "num_cpus": 1}, int(total["GPU"])
    nodes = [int(cores) for node in ray.nodes() if node["Alive"] and (cores := node["Resources"].get("CPU"))]
    cores = max(1, min(_MOST_CORES, min(nodes, default=0) // 2))
    return {"num_cpus": cores}, max(1, sum(nodes) // cores)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """A connection that the calling program has made is used, and left open."""
    try:
        with quiet_ray(local=address == "local") as ray:
            ours = not ray.is_initialized()
            if ours:
                _knock(ray, address)
                options = {"include_dashboard": False} if address == "local" else {}
                ray.init(address, logging_level=logging.ERROR, **options)
    except ImportError as error:
        raise OptionError("--ray needs an extra: in kgaa's folder, pip install '.[ray]'") from error
    except Exception as error:  # a socket's, or Ray's own for a wrong token or version
        raise OptionError(f"{address}: no Ray cluster answers ({cause(error)}); check --ray") from error
    try:
        yield ray
    finally:
        if ours:
            ray.shutdown()


def _knock(ray: Any, address: str) -> None:
    """Ray tries a wrong HOST:PORT for minutes. It takes localhost for this node's own address."""
    host, _, port = address.rpartition(":")
    if port.isdecimal() and "/" not in host:
        own = host in ("localhost", "127.0.0.1")
        socket.create_connection(
            (ray.util.get_node_ip_address() if own else host.strip("[]"), int(port)), 10
        ).close()
