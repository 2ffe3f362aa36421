"""Kills runs at random moments, and checks that the next run ends with the cache of a clean one.

python benchmarks/kills.py VIDEOS [KILLS]

The KGAA_* variables choose the models.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kgaa.storage.hdf5 import read_arrays


def contents(cache: Path) -> dict[str, object]:
    """Every block's data. A block that cannot be read is an error."""
    found: dict[str, object] = {}
    for path in [*cache.glob("features/*/*/*.h5"), *cache.glob("objects/*/*/*.h5")]:
        stored = read_arrays(path)
        assert stored is not None, f"{path} is damaged"
        found[str(path.relative_to(cache))] = {name: array.tobytes() for name, array in stored[0].items()}
    return found


def started(command: str, videos: Path, cache: Path) -> subprocess.Popen[bytes]:
    arguments = [sys.executable, "-m", "kgaa", command, os.fspath(videos), "--cache", os.fspath(cache)]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL)


def survives(command: str, videos: Path, cache: Path, kills: int) -> None:
    """Runs are killed until one finishes, and then the cache is emptied for more."""

    def forget() -> None:
        for stage in ("features", "objects", "index/videos", "index/seen"):
            shutil.rmtree(cache / stage, ignore_errors=True)

    for _ in range(2):  # the first converts the network
        forget()
        start = time.monotonic()
        assert started(command, videos, cache).wait() == 0
    seconds, clean, rng = time.monotonic() - start, contents(cache), random.Random(0)
    assert clean
    while kills:
        forget()
        kept: dict[str, int] = {}
        while True:
            process = started(command, videos, cache)
            try:
                status = process.wait(rng.uniform(0, 0.8) * seconds if kills else None)
            except subprocess.TimeoutExpired:
                process.kill()
                status, kills = process.wait(), kills - 1
            now = {name: (cache / name).stat().st_mtime_ns for name in contents(cache)}
            assert kept.items() <= now.items(), "a finished block was lost or made again"
            kept = now
            assert status <= 0, "a run failed"
            if status == 0:
                break
        assert contents(cache) == clean


if __name__ == "__main__":
    total = int(sys.argv[2]) if sys.argv[2:] else 50
    with tempfile.TemporaryDirectory() as scratch:
        for name, share in ("extract-features", total - total // 2), ("detect-objects", total // 2):
            survives(name, Path(sys.argv[1]), Path(scratch), share)
            print(f"{name}: {share} kills lost nothing")
