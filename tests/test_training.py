import json

import numpy as np
import pytest
import torch

import kgaa
from kgaa.errors import DataError, ModelError, OptionError
from kgaa.models.graph_search import GraphTensors
from kgaa.models.kg_futr import Dimensions, KgFutr
from kgaa.training.datasets import hold_out, read_timelines
from kgaa.training.examples import ExampleMaker
from kgaa.training.losses import losses
from kgaa.training.simulation import Simulator
from kgaa.types import Segment

GRAPH = kgaa.load_graph()
TASKS = {
    "shelf": {"unpack": 10, "drill": 30, "screw": 10},
    "lamp": {"unplug": 10, "swap_bulb": 10, "test": 20},
}
TEA = [Segment("take_cup", 0, 4), Segment("add_teabag", 4, 10), Segment("pour_water", 10, 28)]


@pytest.fixture
def dataset(tmp_path):
    folder = tmp_path / "data"
    (folder / "groundTruth").mkdir(parents=True)
    for person in range(6):
        for task, steps in TASKS.items():
            frames = [action for action, seconds in steps.items() for _ in range(2 * seconds)]
            (folder / "groundTruth" / f"P{person}_{task}.txt").write_text("\n".join(frames) + "\n")
    return folder


def test_a_trained_model_forecasts_its_own_task(dataset, clip, tmp_path, run):
    assert run("train", dataset, "--out", tmp_path / "m", "--fps", 2, "--epochs", 20).exit_code == 0
    model = kgaa.load(tmp_path / "m")
    for steps in TASKS.values():
        forecast = model.anticipate(clip, beta=1, observed=[(next(iter(steps)), 0, 5)])
        assert [step.action for step in forecast.steps] == list(steps)
        assert forecast.length == pytest.approx(sum(steps.values()), rel=0.25)
        assert forecast.steps[1].end == pytest.approx(sum(list(steps.values())[:2]), rel=0.25)
    assert "--observed" in model.anticipate(clip).reason


def test_training_is_seeded_and_overwrites_nothing_unasked(dataset, tmp_path):
    def weights(out, **options):
        kgaa.train(dataset, tmp_path / out, fps=2, epochs=1, device="cpu", **options)
        return (tmp_path / out / "model.safetensors").read_bytes()

    first = weights("a")
    assert weights("b") == first
    with pytest.raises(OptionError, match="--force"):
        weights("a", seed=1)
    assert weights("a", seed=1, force=True) != first


def test_a_model_without_knowledge_has_no_concepts(dataset, clip, tmp_path):
    checkpoint = kgaa.train(dataset, tmp_path / "m", fps=2, epochs=1, knowledge=False)
    assert not [name for name in checkpoint.tensors if "graph_search" in name or "f_kg" in name]
    forecast = kgaa.load(tmp_path / "m").anticipate(clip, observed=[("unpack", 0, 5)])
    assert forecast.steps and not forecast.concepts


def test_a_damaged_or_newer_checkpoint_is_refused(dataset, tmp_path):
    kgaa.train(dataset, tmp_path / "m", fps=2, epochs=1)
    description = json.loads((tmp_path / "m" / "model.json").read_text())
    changes = {
        "upgrade kgaa": {"format": 99},
        "does not match": {"sha256": "0"},
        "do not fit": {"dimensions": description["dimensions"] | {"decoder_layers": 1}},
    }
    for words, change in changes.items():
        (tmp_path / "m" / "model.json").write_text(json.dumps(description | change))
        with pytest.raises(ModelError, match=words):
            kgaa.load(tmp_path / "m")


def test_timelines_read_the_same_from_windows_and_a_split_selects_them(dataset):
    clean = read_timelines(dataset, 2)
    assert clean[0].segments == (
        Segment("unplug", 0, 10),
        Segment("swap_bulb", 10, 20),
        Segment("test", 20, 40),
    )
    file = dataset / "groundTruth" / "P1_lamp.txt"
    file.write_bytes(
        file.read_text().strip().replace("swap_bulb", "Swap Bulb").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert read_timelines(dataset, 2) == clean
    (dataset / "splits").mkdir()
    (dataset / "splits" / "train.split2.bundle").write_text(
        "P1_lamp.txt\r\n\r\n./data/groundTruth/P3_shelf.txt"
    )
    assert [timeline.file.stem for timeline in read_timelines(dataset, 2, split=2)] == ["P1_lamp", "P3_shelf"]


def test_mistakes_in_a_data_set_name_their_file(dataset, tmp_path):
    with pytest.raises(OptionError, match="give --fps"):
        kgaa.train(dataset, tmp_path / "m")
    with pytest.raises(DataError, match=r"lamp\.txt: the graph has no action 'unplug'"):
        kgaa.train(dataset, tmp_path / "m", fps=2, input="sightings")
    (dataset / "mapping.txt").write_text("0 unplug\n1 swap_bulbs\n")
    with pytest.raises(DataError, match=r"P0_lamp\.txt:21: 'swap_bulb' is not in mapping"):
        kgaa.train(dataset, tmp_path / "m", fps=2)


def test_one_persons_videos_are_not_on_both_sides(dataset):
    fitted, held = hold_out(read_timelines(dataset, 2), np.random.default_rng(0))
    assert len(fitted) + len(held) == 12 and held
    assert not {t.file.stem[:2] for t in fitted} & {t.file.stem[:2] for t in held}


def tea_maker():
    size = Dimensions(len(GRAPH), 3, len(GRAPH), queries=4)
    return ExampleMaker([step.action for step in TEA], GRAPH, size, sightings=True), size


def test_an_example_holds_what_follows_its_cut():
    example = tea_maker()[0].cut(TEA, 8.0, np.random.default_rng(0))
    assert example.observed.tolist() == [0, 1, 1, 1] and example.actions.tolist() == [1, 2, 3, 3]
    assert example.shares == pytest.approx([0.1, 0.9, 0, 0]) and example.remaining == 20
    used = {GRAPH.names[node] for node in np.flatnonzero(example.used)}
    assert used >= {"teabag", "steepable", "cup", "kettle", "pour_water"} and "take_cup" not in used


def test_only_its_own_loss_teaches_the_importance_network():
    (maker, size), rng = tea_maker(), np.random.default_rng(0)
    model = KgFutr(size)
    terms = losses(model, [maker.cut(TEA, 8.0, rng) for _ in range(8)], GraphTensors.of(GRAPH, GRAPH))
    weight = model.graph_search.f_i.out.weight
    for name, term in terms.items():
        (gradient,) = torch.autograd.grad(term, weight, retain_graph=True, allow_unused=True)
        assert (gradient is not None and bool(gradient.any())) == (name == "importance")


def test_simulated_detectors_miss_err_and_often_know_only_coco():
    simulator, rng = Simulator(GRAPH), np.random.default_rng(0)
    seen = [simulator.sight(TEA, 12.0, rng).detections.confirmed for _ in range(400)]

    def share(name):
        return np.mean([name in confirmed for confirmed in seen])

    assert 0.6 < share("cup") < 0.95
    assert 0.15 < share("teabag") < 0.5
    assert 0 < share("fork") < 0.25
