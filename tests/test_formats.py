"""What a released kgaa stored must open in every later one. Never rewrite a sample; add one for a new format.

``v1`` is from a3a2f32, and ``v1-every-kind`` from bc69505. The samples' ``weights`` and ``detector`` are
placeholders that cannot be loaded, so a result can only come from the stored cache.
"""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

import kgaa
from kgaa.models.decoding import DecoderSettings
from kgaa.models.dense import DenseSize
from kgaa.models.graph_search import SearchSize
from kgaa.models.observation import ObserverSettings
from kgaa.models.recognisers import ObjectRecogniser
from kgaa.models.tracker import TrackerSettings
from kgaa.pipeline.detectors import detector
from kgaa.pipeline.schedules import Schedule
from kgaa.storage.checkpoint import FORMAT_VERSION, load_checkpoint, save_checkpoint

FORMATS = Path(__file__).parent / "formats"
CASES = [
    pytest.param(name, case, id=f"{name}-{case['model']}")
    for name in ("v1-every-kind", "v2")
    for case in json.loads((FORMATS / name / "expected.json").read_text())
]


@pytest.fixture
def formats(tmp_path):
    return shutil.copytree(FORMATS, tmp_path / "formats")


@pytest.fixture
def forecast(formats, monkeypatch):
    """On the machine that the samples' trials were held on, where no network can run."""
    monkeypatch.setattr("kgaa.runtime.networks.machine", lambda _: ["sample"])
    monkeypatch.setattr("kgaa.runtime.openvino_runtime.has_bf16", lambda: True)
    monkeypatch.setattr("kgaa.runtime.networks.Pretrained.network", None)

    def ask(name, case):
        folder = formats / name
        options = {part: folder / part for part in ("cache", "weights", "detector")}
        model = kgaa.load(folder / "models" / case["model"], device="cpu", **options)
        return model.anticipate(folder / case["clip"], beta=1, **case["question"]).to_dict()

    return ask


def assert_as_stored(forecast, case):
    assert forecast["steps"] == [pytest.approx(step, abs=0.005) for step in case["steps"]]
    assert (forecast["objects"], forecast["concepts"]) == (case["objects"], case["concepts"])


@pytest.mark.parametrize(("name", "case"), CASES)
def test_every_kind_of_model_forecasts_as_it_did_with_no_row_computed_again(formats, forecast, name, case):
    assert_as_stored(forecast(name, case), case)
    folder = formats / name / "models" / case["model"]
    save_checkpoint(load_checkpoint(folder), folder)
    assert json.loads((folder / "model.json").read_text())["format"] == FORMAT_VERSION
    assert_as_stored(forecast(name, case), case)


@pytest.mark.parametrize(("name", "case"), [each for each in CASES if each.values[1]["objects"]])
def test_editing_a_default_changes_no_saved_model(forecast, monkeypatch, name, case):
    for kind in (
        DecoderSettings,
        DenseSize,
        SearchSize,
        ObserverSettings,
        ObjectRecogniser,
        TrackerSettings,
        Schedule,
    ):
        monkeypatch.setattr(kind.__init__, "__defaults__", (None,) * len(fields(kind)))
    monkeypatch.setitem(detector.THRESHOLDS, detector.OWN_CLASSES, 0.99)
    assert_as_stored(forecast(name, case), case)


@pytest.mark.parametrize("name", ["v1-every-kind", "v2"])
def test_a_stored_graph_is_the_one_in_its_model(formats, name):
    assert (
        kgaa.load_graph(formats / name / "graph.yaml")
        == kgaa.load(formats / name / "models" / "videos").graph
    )


def test_the_first_stored_cache_still_serves(formats):
    folder, expected = formats / "v1", json.loads((formats / "v1" / "expected.json").read_text())
    options = {"cache": folder / "cache", "device": "cpu", "precision": "fp32"}
    features = kgaa.extract_features(folder / "clip.mp4", weights=folder / "weights", **options)
    found = kgaa.detect_objects(
        folder / "clip.mp4", detector=folder / "detector", graph=folder / "graph.yaml", **options
    )
    assert (
        features.values.sum(axis=1) == pytest.approx(expected["feature_sums"])
        and len(features.classes) == 400
    )
    assert found.to_dict() == expected["detections"]


def test_the_first_stored_checkpoint_and_graph_still_forecast(formats):
    folder, expected = formats / "v1", json.loads((formats / "v1" / "expected.json").read_text())
    model = kgaa.load(folder / "model", graph=folder / "graph.yaml")
    assert model.graph == model.checkpoint.graph
    forecast = model.anticipate(folder / "clip.mp4", beta=1, observed=[("take_cup", 0, 2)])
    assert [vars(step) for step in forecast.steps] == [
        pytest.approx(step, abs=0.005) for step in expected["steps"]
    ]
