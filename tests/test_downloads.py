"""Downloads, the fall-back and telemetry, against a loopback server."""

import hashlib
import io
import json
import os
import re

import pytest
import torch

import kgaa
from kgaa.errors import DownloadError
from kgaa.pipeline.backbones import BACKBONES, kind_of
from kgaa.storage.downloads import pretrained

FILE = "/I3D_8x8_R50.pyth"


@pytest.fixture
def mirror(cache, server, monkeypatch):
    monkeypatch.delenv("KGAA_BACKBONE")
    monkeypatch.setenv("KGAA_WEIGHTS_URL", server.url)
    return server


def test_the_default_is_downloaded_once(mirror, clip, i3d_weights):
    weights = i3d_weights.read_bytes()
    mirror.files[FILE] = weights, len(weights)
    for until in (1, 2):
        recipe = kgaa.extract_features(clip, until=until, runtime="torch").recipe
        assert (recipe.model, recipe.weights) == ("i3d-r50", hashlib.sha256(weights).hexdigest())
    assert [path for path, _ in mirror.requests] == [FILE]


def small_weights():
    torch.save({"model_state": {"a": torch.ones(1000)}}, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("served", "words"),
    [
        (None, "404"),
        ((b"PK", 1000), "cut off"),
        ((b"<html>Log in</html>", 19), "other than plain weights"),
        (
            (
                small_weights().replace(b"\x80?" + b"\0\0\x80?" * 20, b"\x80?" + b"\0\0\x80@" * 20),
                len(small_weights()),
            ),
            "checksums",
        ),
    ],
    ids=["absent", "cut off", "login page", "altered"],
)
def test_a_bad_download_is_not_kept_and_an_explicit_choice_is_not_replaced(
    mirror, cache, clip, served, words
):
    if served:
        mirror.files[FILE] = served
    with pytest.raises(DownloadError, match=words):
        kgaa.extract_features(clip, backbone="i3d-r50")
    assert not [path for path in (cache / "downloads").rglob("*") if path.is_file()]


def publish(server, repository, folder, claimed_hash=None):
    """Serve a folder as the Hugging Face hub would, but only at the pinned revision."""

    def serve(path, value):
        server.files[path] = json.dumps(value).encode(), len(json.dumps(value))

    listing, commit = [], pretrained()[repository]["revision"]
    for path in folder.iterdir():
        content = path.read_bytes()
        entry = {
            "type": "file",
            "path": path.name,
            "size": len(content),
            "oid": hashlib.sha1(content).hexdigest(),
        }
        if path.suffix == ".safetensors":
            digest = claimed_hash or hashlib.sha256(content).hexdigest()
            entry["lfs"] = {"oid": digest, "size": len(content), "pointerSize": 130}
        listing.append(entry)
        address = f"/{repository}/resolve/{commit}/{path.name}"
        server.files[address] = content, len(content)
        server.headers[address] = {"ETag": entry.get("lfs", entry)["oid"], "X-Repo-Commit": commit}
    serve(f"/api/models/{repository}/revision/{commit}", {"id": repository, "sha": commit})
    serve(f"/api/models/{repository}/tree/{commit}", listing)


@pytest.fixture
def detect(cache, clip, server, python, tmp_path, monkeypatch):
    """``kgaa detect-objects`` with no detector chosen, on a machine whose hub is the loopback server."""
    for name in ("KGAA_DETECTOR", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_ETAG_TIMEOUT": str(10**9)}
    return lambda *options: python("-m", "kgaa", "detect-objects", clip, "--json", *options, **hub)


def test_the_stand_in_takes_over_with_one_line_unless_the_default_was_asked_for(detect, server, shared):
    publish(server, "facebook/detr-resnet-50", shared / "detr")
    result = detect()
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)[0]["detector"] == "facebook/detr-resnet-50"
    (notice,) = [line for line in result.stderr.splitlines() if "stands in" in line]
    assert "COCO" in notice and "--detector FOLDER" in notice

    refused = detect("--detector", "IDEA-Research/grounding-dino-tiny")
    assert refused.returncode == 1 and len(refused.stderr.splitlines()) == 1 and not refused.stdout

    for path, headers in server.requests:
        assert "detr-resnet-50" in path or "grounding-dino-tiny" in path
        assert "torch" not in headers["User-Agent"] and "agent/" not in headers["User-Agent"]


def test_every_default_on_hugging_face_is_pinned_to_a_revision():
    listed = pretrained()
    names = {getattr(kind_of(name), "repository", None) for name in BACKBONES} - {None}
    names |= {entry["hub"] for entry in listed.values() if "hub" in entry} | {
        name for name in listed if "/" in name
    }
    assert len(names) == 5 and all(re.fullmatch("[0-9a-f]{40}", listed[name]["revision"]) for name in names)


def test_weights_that_miss_their_published_hash_are_refused(detect, server, shared):
    publish(server, "facebook/detr-resnet-50", shared / "detr", claimed_hash="f" * 64)
    result = detect("--detector", "facebook/detr-resnet-50")
    assert result.returncode == 1 and "published hash" in result.stderr


WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request", "os.fork"):
        print("NETWORK", event, arguments, flush=True)
        raise OSError("no network in this test")
sys.addaudithook(watch)
import kgaa
print("steps", len(kgaa.load().anticipate(sys.argv[1], until=2).steps))
print("sender", any(module for name, module in sys.modules.items() if name.startswith("openvino_telemetry")))
"""


def test_nothing_sends_telemetry(cache, clip, python, shared, tmp_path, monkeypatch):
    """A first run, conversions included, as a user who has opted out of nothing."""
    for name in [name for name in os.environ if name in ("CI", "DO_NOT_TRACK") or "TELEMETRY" in name]:
        monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    result = python(
        "-c",
        WATCHED,
        clip,
        KGAA_CACHE=str(tmp_path / "cold"),
        HOME=str(home),
        KGAA_BACKBONE=str(shared / "vit"),
    )
    assert result.returncode == 0, result.stderr
    assert (
        "NETWORK" not in result.stdout and "steps 0" not in result.stdout and "sender False" in result.stdout
    )
    assert not (home / "intel").exists()
    assert result.stderr == ""
