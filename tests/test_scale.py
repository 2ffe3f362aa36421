"""Shards, several devices and Ray all fill the cache as one process does."""

import ipaddress
import os
import shutil
import socket
import threading
import time
from contextlib import suppress

import media
import psutil
import pytest
from test_faults import clean, contents

import kgaa
from kgaa.batch import workers
from kgaa.batch.job import Job
from kgaa.errors import KgaaError, OptionError
from kgaa.pipeline.objects import ObjectStage
from kgaa.privacy import quiet_ray
from kgaa.runtime import targets as runtime
from kgaa.settings import settings_from


@pytest.fixture(autouse=True)
def fair_share(monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or tests that run beside these starve the workers


@pytest.mark.parametrize("first", [0, 1])
def test_shards_take_each_video_once_and_keep_it_when_the_folder_grows(cache, tmp_path, first):
    def shards():
        return [
            {each.path.name for each in kgaa.extract_all(tmp_path, shard=f"{first + i}/3")} for i in range(3)
        ]

    for number in range(30):
        (tmp_path / f"{number}.mp4").touch()
    before = shards()
    assert sum(map(len, before)) == len(set.union(*before)) == 30 and all(before)
    (tmp_path / "00.mp4").touch()
    assert [names - {"00.mp4"} for names in shards()] == before


@pytest.mark.parametrize("shard", ["3/2", "0/0", "1", "-1/4"])
def test_a_nonsense_shard_is_refused(clip, shard):
    with pytest.raises(OptionError, match="--shard"):
        kgaa.extract_all(clip, shard=shard)


def test_a_batch_takes_every_gpu_unless_some_are_named(monkeypatch):
    monkeypatch.setattr(runtime, "_gpus", lambda: 3)
    assert runtime.devices("auto") == runtime.devices("cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert runtime.devices("cuda:2, cuda:0") == ["cuda:2", "cuda:0"] and runtime.devices("cpu") == ["cpu"]


def test_many_videos_are_shared_among_the_cores_and_give_the_same_rows(cache, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("KGAA_BACKBONE", str(shared / "vit"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(workers, "_MANY_VIDEOS", 2)
    started, start = [], workers.processes
    monkeypatch.setattr(
        workers, "processes", lambda count, *rest: started.append(count) or start(count, *rest)
    )
    videos = [media.counting(tmp_path / f"{number}.mp4", 1, first=100 * number) for number in range(4)]
    spread = [
        (each.path, each.computed, each.value.values.tolist())
        for each in kgaa.extract_all(videos, device="cpu")
    ]
    assert [each.computed for each in kgaa.extract_all(videos)] == [0] * 4 and started == [2]
    shutil.rmtree(cache / "features")
    assert spread == [
        (video, 2, kgaa.extract_features(video, device="cpu").values.tolist()) for video in videos
    ]


def test_several_devices_give_the_cache_of_one(cache, long_videos, monkeypatch):
    expected = clean(long_videos, cache)
    (long_videos / "1a.mp4").touch()
    monkeypatch.chdir(long_videos)
    outcomes = list(kgaa.detect_all(".", device="cpu,cpu"))
    assert [(str(each.path), bool(each.error)) for each in outcomes] == [
        ("0.mp4", False),
        ("1.mp4", False),
        ("1a.mp4", True),
        ("2.mp4", False),
    ]
    assert contents(cache) == expected


def test_rows_from_a_gpu_serve_a_cpu(cache, clip, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("kgaa.runtime.networks.targets", lambda *_: [runtime.Target("cpu", "fp16")])
        made = kgaa.detect_objects(clip, until=2, precision="fp16")
    (outcome,) = kgaa.detect_all(clip, device="cpu")
    assert outcome.computed == 3 and outcome.value.scores[: len(made)].tolist() == made.scores.tolist()
    assert next(kgaa.detect_all(clip, precision="fp32")).computed == 5


def test_a_worker_refuses_another_cache_or_other_weights(cache, clip, shared, tmp_path):
    detector = shutil.copytree(shared / "detr", tmp_path / "detr")
    job = Job(
        lambda settings: ObjectStage(settings, kgaa.load_graph()), settings_from(detector=detector), None
    )
    with pytest.raises(KgaaError, match="does not see this cache"):
        job.for_workers(cache / "token")(clip, None)
    sent = job.for_workers()
    (detector / "config.json").write_text((detector / "config.json").read_text() + " ")
    with pytest.raises(KgaaError, match="a worker has detr"):
        sent(clip, None)


def test_a_two_node_ray_cluster_that_loses_a_worker_gives_the_cache_of_one_process(cache, long_videos):
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    expected = clean(long_videos, cache)
    with quiet_ray(local=True):
        cluster = cluster_utils.Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, num_gpus=0, object_store_memory=10**8, include_dashboard=False)
            outcomes = kgaa.detect_all(long_videos, ray=cluster.address)
            first = next(outcomes)
            killer = threading.Thread(target=kill_a_busy_one, args=(killed := [],))
            killer.start()
            rest = list(outcomes)
            killer.join()
        finally:
            cluster.shutdown()
    assert killed and not any(each.error for each in [first, *rest]) and contents(cache) == expected


def test_an_address_with_no_cluster_is_refused(cache, clip):
    pytest.importorskip("ray")
    with quiet_ray(local=True), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(OptionError, match="no Ray cluster answers"):
            list(kgaa.detect_all(clip, ray=f"127.0.0.1:{closed.getsockname()[1]}"))


def kill_a_busy_one(killed):
    deadline = time.monotonic() + 60
    while not killed and time.monotonic() < deadline:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if not killed and "ray::_call" in process.cmdline()[:1]:
                    process.kill()
                    killed.append(process)
        time.sleep(0.01)


def test_a_local_ray_cluster_is_private_and_goes_when_the_work_is_done(cache, long_videos):
    ray = pytest.importorskip("ray")
    expected, before = clean(long_videos, cache), set(psutil.Process().children(recursive=True))
    outcomes = kgaa.detect_all(long_videos, ray="local")
    next(outcomes)
    started = set(psutil.Process().children(recursive=True)) - before
    listening = [each.laddr.ip for p in started for each in p.net_connections() if each.status == "LISTEN"]
    assert listening and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert not [p for p in started if any(word.endswith("dashboard.py") for word in p.cmdline())]
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    list(outcomes)
    assert contents(cache) == expected and not ray.is_initialized() and not list(cache.glob(".run-*"))
