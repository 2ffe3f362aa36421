import json
import os
import shutil

import numpy as np
import pytest
import tiny
import torch
import toy
from conftest import shorten_epochs

import kgaa
from kgaa.errors import DataError, ModelError, OptionError
from kgaa.training.train import STATE_FILE

QUICK = {"fps": toy.FPS, "epochs": 1, "train_videos": 3}


@pytest.fixture(scope="module", autouse=True)
def shorter_epochs():
    with pytest.MonkeyPatch.context() as patch:
        shorten_epochs(patch, 1280)
        yield


@pytest.fixture
def dataset(tmp_path):
    return toy.mstcn(tmp_path / "data")


@pytest.fixture(scope="module")
def from_features(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    dataset = toy.mstcn(folder / "data", width=12)
    np.save(dataset / "features" / "P2_lamp.npy", np.load(dataset / "features" / "P2_lamp.npy").T[:-3])
    kgaa.train(dataset, folder / "m", fps=toy.FPS, split=1, epochs=4, cache=folder / "cache")
    return dataset, folder / "m"


@pytest.mark.parametrize("reads", ["labels", "noisy-labels"])
def test_a_trained_model_forecasts_its_own_task(dataset, clip, tmp_path, run, reads):
    assert (
        run("train", dataset, "--out", tmp_path / "m", "--fps", 2, "--epochs", 4, "--input", reads).exit_code
        == 0
    )
    model = kgaa.load(tmp_path / "m")
    for steps in toy.TASKS.values():
        forecast = model.anticipate(clip, beta=1, observed=[(next(iter(steps)), 0, 5)])
        assert [step.action for step in forecast.steps] == list(steps)
        assert forecast.length == pytest.approx(sum(steps.values()), rel=0.25)
        assert forecast.steps[1].end == pytest.approx(20, rel=0.25)
    assert "--observed" in model.anticipate(clip).reason


def test_from_features_the_next_step_follows_from_an_earlier_one(from_features):
    dataset, model = from_features
    for task, steps in toy.TASKS.items():
        forecast = kgaa.load(model).anticipate(dataset / "features" / f"P0_{task}.npy", until=15, beta=1)
        assert [step.action for step in forecast.steps] == list(steps)[1:]
        assert {path[0] for path in forecast.paths} <= set(list(steps)[:2]) and forecast.paths


def test_a_model_of_foreign_features_refuses_others_and_says_what_it_needs(from_features, clip, tmp_path):
    dataset, model = from_features
    needs = r"needs.* feature files \(weights \w+, 12 values a row, as in P1_shelf\.npy, 2 rows a second\)"
    with pytest.raises(ModelError, match=f"{needs}, which kgaa cannot make"):
        kgaa.load(model).anticipate(clip)
    with pytest.raises(ModelError, match=f"{needs}, not from .*20 values"):
        kgaa.evaluate(toy.mstcn(tmp_path / "wider", width=20), model=model)
    other = shutil.copytree(dataset, tmp_path / "other")
    for file in (other / "features").iterdir():
        np.save(file, np.load(file)[::-1])
    with pytest.raises(ModelError, match=needs):
        kgaa.evaluate(other, model=model)


def test_neither_later_features_nor_true_labels_reach_a_forecast(from_features, tmp_path):
    dataset, model = from_features
    changed = shutil.copytree(dataset, tmp_path / "changed")
    for task in toy.TASKS:
        values = np.load(changed / "features" / f"P0_{task}.npy")
        values[:, int(0.3 * values.shape[1]) :] = 99
        np.save(changed / "features" / f"P0_{task}.npy", values)
        (changed / "groundTruth" / f"P0_{task}.txt").write_text("measure\n" * values.shape[1])
    saved = []
    for folder in (dataset, changed):
        kgaa.evaluate(folder, model=model, alphas=[0.3], save_predictions=tmp_path / "saved")
        saved.append([file.read_text() for file in sorted(tmp_path.glob("saved/obs-0.3/*.txt"))])
    assert saved[0] == saved[1] and len(set(saved[0])) == 2


def test_training_is_seeded_and_overwrites_nothing_unasked(dataset, tmp_path, briefly):
    def weights(out, **options):
        kgaa.train(dataset, tmp_path / out, device="cpu", **QUICK, **options)
        return (tmp_path / out / "model.safetensors").read_bytes()

    first = weights("a")
    assert weights("b") == first
    with pytest.raises(OptionError, match="--force"):
        weights("a", seed=1)
    assert weights("a", seed=1, force=True) != first


def test_an_interrupted_run_goes_on_to_the_same_model(dataset, tmp_path, briefly):
    options, epochs = QUICK | {"epochs": 4, "device": "cpu"}, []

    def stop_in(last):
        def progress(task, done, total):
            epochs.append(done)
            if done == last:
                raise KeyboardInterrupt

        return progress

    for last in (3, 5, 6):
        with pytest.raises(KeyboardInterrupt):
            kgaa.train(dataset, tmp_path / "stopped", progress=stop_in(last), **options)
        assert [file.name for file in (tmp_path / "stopped").iterdir()] == [STATE_FILE]
    resumed = kgaa.train(dataset, tmp_path / "stopped", progress=stop_in(None), **options)
    assert epochs == [1, 2, 3, 3, 4, 5, 5, 6, 6] and not (tmp_path / "stopped" / STATE_FILE).exists()
    assert resumed.digest() == kgaa.train(dataset, tmp_path / "whole", **options).digest()


def test_the_test_videos_have_no_part_in_training(dataset, tmp_path, briefly):
    first = kgaa.train(dataset, tmp_path / "a", split=1, **QUICK)
    (dataset / "groundTruth" / "P0_lamp.txt").write_text("juggle\n" * 50)
    assert kgaa.train(dataset, tmp_path / "b", split=1, **QUICK).digest() == first.digest()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_cuda_forecasts_on_the_cpu(dataset, clip, tmp_path):
    kgaa.train(dataset, tmp_path / "m", fps=2, epochs=4, device="cuda")
    forecast = kgaa.load(tmp_path / "m", device="cpu").anticipate(
        clip, beta=1, observed=[("unplug_lamp", 0, 5)]
    )
    assert [step.action for step in forecast.steps] == list(toy.TASKS["lamp"])


def test_a_model_without_knowledge_has_no_concepts(dataset, clip, tmp_path, run, briefly):
    assert (
        run("train", dataset, "--out", tmp_path / "m", "--fps", 2, "--epochs", 1, "--no-knowledge").exit_code
        == 0
    )
    model = kgaa.load(tmp_path / "m")
    assert not [
        name for name in model.checkpoint.tensors["network"] if "graph_search" in name or "f_kg" in name
    ]
    forecast = model.anticipate(clip, observed=[("unplug_lamp", 0, 5)])
    assert forecast.steps and not forecast.concepts and not model.graph.edges


def test_the_paper_preset_has_the_published_shape_and_learns(from_features, tmp_path):
    dataset, _ = from_features
    checkpoint = kgaa.train(dataset, tmp_path / "m", fps=2, split=1, preset="paper", epochs=25)
    shape = {
        "inputs": 12,
        "width": 128,
        "heads": 8,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "queries": 8,
    }
    assert checkpoint.dimensions["futr"].items() >= shape.items() and checkpoint.dimensions["dense"] is None
    assert kgaa.evaluate(dataset, model=tmp_path / "m").mean("next_action", beta=0.5)[0] == 100


def test_a_damaged_or_newer_checkpoint_is_refused(from_features, tmp_path):
    folder = shutil.copytree(from_features[1], tmp_path / "m")
    description = json.loads((folder / "model.json").read_text())
    size = description["dimensions"]
    changes = {
        "upgrade kgaa": {"format": 99},
        "does not match": {"sha256": "0"},
        "do not fit": {"dimensions": size | {"futr": size["futr"] | {"decoder_layers": 2}}},
        "ticks is missing": {"decoding": {k: v for k, v in description["decoding"].items() if k != "ticks"}},
    }
    for words, change in changes.items():
        (folder / "model.json").write_text(json.dumps(description | change))
        with pytest.raises(ModelError, match=words):
            kgaa.load(folder)


def test_simulated_detections_need_every_action_in_the_graph(dataset, tmp_path):
    with pytest.raises(DataError, match=r"shelf\.txt: the graph has no action 'drill_wall'"):
        kgaa.train(dataset, tmp_path / "m", fps=2, input="sightings")


def test_a_model_of_videos_runs_its_stages_and_pins_their_recipes(
    cache, videos, clip, tmp_path, briefly, monkeypatch
):
    checkpoint = kgaa.train(videos, tmp_path / "m", epochs=1)
    assert checkpoint.recipes["features"] == kgaa.extract_features(videos / "0.mp4").recipe
    forecast = kgaa.load(tmp_path / "m").anticipate(videos / "1.mp4")
    assert forecast.objects == ("cup",) and forecast.steps
    detector = shutil.copytree(os.environ["KGAA_DETECTOR"], tmp_path / "renamed")
    (detector / "pytorch_model.bin").write_text("a stray file")
    assert kgaa.load(tmp_path / "m", detector=detector).anticipate(videos / "1.mp4").steps == forecast.steps
    with pytest.raises(
        ModelError, match=r"needs features from tiny \(weights seed 0, frames 8.*not from dinov2;"
    ):
        kgaa.load(tmp_path / "m", backbone="dinov2").anticipate(clip)
    with (
        monkeypatch.context() as other,
        pytest.raises(ModelError, match=r"seed 0.*not from tiny \(weights seed 1"),
    ):
        other.setattr("tiny_backbone.Tiny.weights", "seed 1")
        kgaa.load(tmp_path / "m").anticipate(clip)
    with pytest.raises(ModelError, match="needs objects from detr"):
        kgaa.load(tmp_path / "m", detector=tiny.detr(tmp_path / "blind", "person")).anticipate(clip)


def test_a_model_of_exported_features_runs_on_video_and_takes_objects_from_videos_beside_them(
    cache, videos, clip, tmp_path, briefly
):
    (videos / "annotations.csv").unlink()
    (videos / "groundTruth").mkdir()
    for number in range(3):
        (videos / "groundTruth" / f"{number}.txt").write_text("take_cup\n" * 20 + "rinse_cup\n" * 20)
    list(kgaa.extract_all(videos, rate=0.7, export=videos / "features"))
    checkpoint = kgaa.train(videos, tmp_path / "m", fps=10, epochs=1)
    assert checkpoint.recipes["features"].rate == 0.7 and "objects" in checkpoint.recipes
    assert kgaa.load(tmp_path / "m").anticipate(clip).models["features"] == "tiny"
    with pytest.raises(DataError, match=r"0\.txt: the labels last 2\.0 s"):
        kgaa.train(videos, tmp_path / "other", fps=20)
