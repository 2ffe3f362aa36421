"""Tests never reach a weight host, except Hugging Face in test_pretrained.py."""

import gc
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

import media
import pytest
import tiny
import torch
from click.testing import CliRunner
from hypothesis import settings

from kgaa.cli import main
from kgaa.pipeline.backbones import BACKBONES
from kgaa.privacy import silence_hub

BACKBONES["tiny"] = "tiny_backbone:Tiny"
silence_hub()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ON_CPU = not torch.cuda.is_available()
DATA = Path(os.environ.get("KGAA_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers end together."""
    longest = "test_pretrained.py", "test_inception.py", "test_training.py", "test_detectors.py"
    items.sort(key=lambda item: item.path.name not in longest)
    gc.freeze()  # or every full collection walks all of torch and transformers


def pytest_unconfigure():
    gc.unfreeze()  # or Triton prints its objects as leaks


@pytest.fixture(scope="session")
def data():
    if not (DATA / "kitchen-clips").is_dir():
        pytest.skip(f"needs the real clips and timelines; there are none in {DATA} (set KGAA_DATA)")
    return DATA


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """What is slow to make and never changes: random weights and converted networks."""
    folder = tmp_path_factory.mktemp("shared")
    (folder / "models").mkdir()
    tiny.vit(folder / "vit")
    tiny.detr(folder / "detr")
    return folder


@pytest.fixture(scope="session")
def i3d_weights(shared):
    return tiny.meta_checkpoint(shared / "I3D_8x8_R50.pyth")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        path = self.path.partition("?")[0]
        body, promised = self.server.files.get(path, (b"", 0))
        self.send_response(200 if path in self.server.files else 404)
        for name, value in {"Content-Length": str(promised), **self.server.headers.get(path, {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    """A loopback server. ``files`` maps a path to its bytes and the length to promise; the rest is 404."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.headers, running.requests = {}, {}, []
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """The user's own settings and cache stay out, and no default is left that would need a download."""
    for name in [name for name in os.environ if name.startswith("KGAA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KGAA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KGAA_WEIGHTS_URL", (tmp_path / "no-mirror").as_uri())
    monkeypatch.setenv("KGAA_DETECTOR", str(tmp_path / "no-detector"))
    # A conversion that fails is an error.
    monkeypatch.setenv("KGAA_RUNTIME", "openvino" if ON_CPU else "auto")


@pytest.fixture
def cache(monkeypatch, tmp_path, shared):
    """An empty cache, with tiny networks as the defaults. Another process needs ``shared / "vit"``."""
    folder = tmp_path / "cache"
    folder.mkdir()
    (folder / "models").symlink_to(shared / "models")
    monkeypatch.setenv("KGAA_BACKBONE", "tiny")
    monkeypatch.setenv("KGAA_DETECTOR", str(shared / "detr"))
    return folder


@pytest.fixture
def i3d(cache, i3d_weights, monkeypatch):
    """The default backbone in the tiny one's place, with random weights."""
    monkeypatch.delenv("KGAA_BACKBONE")
    monkeypatch.setenv("KGAA_WEIGHTS", str(i3d_weights))
    return i3d_weights


def shorten_epochs(monkeypatch, examples):
    """The toy tasks are learnt from far fewer examples than real ones need."""
    training = import_module("kgaa.training.train")
    whole = training.preset_for
    monkeypatch.setattr(
        training, "preset_for", lambda *a: replace(whole(*a), examples=examples, validation=examples // 16)
    )


@pytest.fixture
def briefly(monkeypatch):
    """For tests of what goes into a model and out of it, and not of what it learns."""
    shorten_epochs(monkeypatch, 128)


@pytest.fixture
def videos(tmp_path):
    rows = ["video,start,end,action"]
    for number in range(3):
        media.counting(tmp_path / "own" / f"{number}.mp4", 4, first=100 * number)
        rows += [f"{number},0,2,take_cup", f"{number},2,4,rinse_cup"]
    (tmp_path / "own" / "annotations.csv").write_text("\n".join(rows))
    return tmp_path / "own"


@pytest.fixture
def clip(tmp_path):
    return media.counting(tmp_path / "videos" / "clip.mp4", 5)


@pytest.fixture
def long_videos(tmp_path):
    """Three videos with two blocks of detections each."""
    for number in range(3):
        media.counting(tmp_path / "long" / f"{number}.mp4", 200, fps=1, first=200 * number)
    return tmp_path / "long"


@pytest.fixture
def run():
    """The command line, in this process."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def python():
    """A fresh interpreter, for what happens on import."""

    def call(*arguments, **variables):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env=os.environ | variables, check=False
        )

    return call
