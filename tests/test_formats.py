"""What a released kgaa stored must open in every later one. Never rewrite a sample; add one for a new format.

``v1`` is from a3a2f32, ``v1-every-kind`` from bc69505, and ``v2`` from 0.4.0. Their stored steps are in the
benchmarks' decoding. The samples' ``weights`` and ``detector`` are placeholders that cannot be loaded, so a
result can only come from the stored cache.
"""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

import kgaa
from kgaa.models.beam import BeamSettings
from kgaa.models.decoding import DecoderSettings
from kgaa.models.dense import DenseSize
from kgaa.models.graph_search import SearchSize
from kgaa.models.model import Model
from kgaa.models.observation import ObserverSettings
from kgaa.models.outlook import OutlookSettings
from kgaa.models.recognisers import ObjectRecogniser
from kgaa.models.stretches import StretchSettings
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


def asked(model, clip, question, monkeypatch):
    """The forecast, but with the steps that ``evaluate`` would score, once its own are seen to be whole."""
    own, outlook = model.anticipate(clip, beta=1, **question), Model.outlook
    assert own.steps[0].start == own.observed and own.remaining[0] <= own.remaining[2]
    assert own.state == ("working" if own.now else "idle") and own.run == 1
    assert not own.now or own.now.action == own.steps[0].action

    def as_scored(model, observation, end, context):
        return outlook(model, observation, end, context)._replace(future=model.future(observation, end))

    with monkeypatch.context() as patch:
        patch.setattr(Model, "outlook", as_scored)
        return model.anticipate(clip, beta=1, **question).to_dict()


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
        return asked(model, folder / case["clip"], case["question"], monkeypatch)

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
        BeamSettings,
        OutlookSettings,
        StretchSettings,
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


def test_the_first_stored_checkpoint_and_graph_still_forecast(formats, monkeypatch):
    folder, expected = formats / "v1", json.loads((formats / "v1" / "expected.json").read_text())
    model = kgaa.load(folder / "model", graph=folder / "graph.yaml")
    assert model.graph == model.checkpoint.graph
    forecast = asked(model, folder / "clip.mp4", {"observed": [("take_cup", 0, 2)]}, monkeypatch)
    assert forecast["steps"] == [pytest.approx(step, abs=0.005) for step in expected["steps"]]
    assert forecast["now"] == {"action": "take_cup", "since": 0, "probability": 1}


def test_a_model_of_format_3_follows_as_it_did(formats):
    model, clip = kgaa.load(formats / "v3" / "model"), formats / "v3" / "clip.npy"
    expected = json.loads((formats / "v3" / "expected.json").read_text())
    forecast, (whole,) = model.anticipate(clip, beta=1).to_dict(), model.segment(clip)
    for name in ("steps", "done", "alerts"):
        assert forecast[name] == [pytest.approx(each, abs=0.005) for each in expected[name]]
    assert forecast["now"] == pytest.approx(expected["now"], abs=0.005) and expected["alerts"]
    assert forecast["remaining"] == pytest.approx(expected["remaining"], abs=0.005)
    assert whole.to_dict()["steps"] == [pytest.approx(each, abs=0.005) for each in expected["segment"]]
