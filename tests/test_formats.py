"""What a released kgaa stored must open in every later one. Never rewrite a sample; add one for a new format.

The samples' ``weights`` and ``detector`` are placeholders that cannot be loaded, so a result can only come
from the stored cache.
"""

import json
import shutil
from pathlib import Path

import pytest

import kgaa


@pytest.fixture(params=sorted((Path(__file__).parent / "formats").iterdir()), ids=lambda path: path.name)
def sample(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "sample")
    return folder, json.loads((folder / "expected.json").read_text())


def test_a_stored_cache_still_serves(sample):
    folder, expected = sample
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


def test_a_stored_checkpoint_and_graph_still_forecast(sample):
    folder, expected = sample
    model = kgaa.load(folder / "model", graph=folder / "graph.yaml")
    assert model.graph == model.checkpoint.graph
    forecast = model.anticipate(folder / "clip.mp4", beta=1, observed=[("take_cup", 0, 2)])
    assert [vars(step) for step in forecast.steps] == [
        pytest.approx(step, abs=0.005) for step in expected["steps"]
    ]
