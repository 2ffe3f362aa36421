"""Kills, full disks, damage and rivals: the next run ends as a clean one does."""

import errno
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kgaa

KILLS = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "kills.py")
contents, started = KILLS["contents"], KILLS["started"]


def clean(long_videos, cache):
    """The blocks of an undisturbed run, which are then removed."""
    assert all(outcome.computed for outcome in kgaa.detect_all(long_videos))
    expected = contents(cache)
    shutil.rmtree(cache / "objects")
    return expected


def test_kills_at_random_moments_lose_nothing(cache, long_videos):
    KILLS["survives"]("detect-objects", long_videos, cache, 4)


def test_two_runs_on_one_cache_give_the_result_of_one(cache, long_videos):
    expected = clean(long_videos, cache)
    assert [run.wait() for run in [started("detect-objects", long_videos, cache) for _ in range(2)]] == [0, 0]
    assert contents(cache) == expected and not list(cache.rglob("*.kgaa-tmp"))


@pytest.mark.skipif(os.name == "nt", reason="needs file size limits")
def test_a_full_disk_is_one_line_and_the_next_run_finishes(cache, long_videos, python):
    expected = clean(long_videos, cache)
    script = "import resource as r, kgaa.cli; r.setrlimit(r.RLIMIT_FSIZE, (20000, 20000)); kgaa.cli.main()"
    result = python("-B", "-c", script, "detect-objects", long_videos)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert (
        "000000.h5" in result.stderr and "free space" in result.stderr and not list(cache.rglob("*.kgaa-tmp"))
    )
    list(kgaa.detect_all(long_videos))
    assert contents(cache) == expected


def test_a_damaged_note_of_a_video_is_not_believed(cache, clip, monkeypatch):
    monkeypatch.setattr("kgaa.storage.cache._SETTLED_SECONDS", -1)
    expected = kgaa.detect_objects(clip).inspected.tolist()
    (note,) = cache.glob("index/videos/*.json")
    note.write_text(json.dumps(json.loads(note.read_text()) | {"duration": 1.0}))
    assert kgaa.detect_objects(clip).inspected.tolist() == expected


def test_a_read_only_cache_serves_but_a_batch_does_not_work_for_nothing(cache, clip, monkeypatch, run):
    expected, copy = kgaa.load().anticipate(clip), shutil.copy(clip, clip.with_name("copy.mp4"))

    def refuse(_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "fsync", refuse)
    assert kgaa.load().anticipate(copy) == expected and kgaa.load().anticipate(clip, until=3.3).steps
    assert run("extract-features", copy).exit_code == 0
    assert "Read-only" in run("extract-features", clip, "--until", 1).stderr


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("work", ["time.sleep(60)", "hashlib.pbkdf2_hmac('sha256', b'', b'', 10**9)"])
def test_ctrl_c_stops_at_once_even_inside_a_library(work):
    busy = f"kgaa.check_graph = lambda _: (print(flush=True), {work})"
    script = f"import hashlib, time, kgaa.cli; {busy}; kgaa.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", script, "graph", "check"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=30)[1].split() == [b"Aborted!"] and process.returncode == 1
        finally:
            process.kill()
