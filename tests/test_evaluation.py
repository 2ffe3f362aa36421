import json
import tarfile

import numpy as np
import pytest
import toy
from conftest import shorten_epochs

import kgaa
from kgaa.errors import DataError, OptionError
from kgaa.evaluation.metrics import BETAS, Answer, calibration_bins, calibration_error, measure

REPEATING = {
    ("breakfast", 15): {0.05: [43.45, 30.42, 24.80, 19.53], 0.2: [63.69, 50.29, 43.79, 34.71]},
    ("50salads", 30): {0.05: [26.95, 16.16, 13.70, 11.27], 0.2: [37.21, 24.33, 18.51, 8.27]},
}


@pytest.mark.parametrize(("name", "fps"), REPEATING)
def test_repeating_the_last_action_scores_the_known_figures(data, tmp_path, monkeypatch, name, fps):
    monkeypatch.setattr("kgaa.evaluation.bench.Prior.of", lambda _: None)  # it would take most of the time
    with tarfile.open(data / f"{name}.tar.xz") as archive:
        archive.extractall(
            tmp_path, [member for member in archive if "recognised" not in member.name], filter="data"
        )
    result = kgaa.evaluate(tmp_path / name, fps=fps, alphas=[0.05, 0.2])
    for alpha, expected in REPEATING[name, fps].items():
        assert [
            round(result.mean("moc", "repeat-last", alpha=alpha, beta=beta)[0], 2) for beta in BETAS
        ] == expected


def frames(text):
    return np.array(list(text), object)


def test_the_metrics_on_a_worked_example():
    truths = [frames("aaabbcdddd"), frames("a" * 20)]
    answers = [Answer(frames("acbbd")), Answer(frames("a" * 9 + "b"))]
    assert measure(truths, answers, 0.2, 0.5) == pytest.approx(
        {
            "moc": 100 * np.mean([10 / 11, 1 / 2, 0, 1]),
            "accuracy": 100 * 12 / 15,
            "edit": 1.5,
            "next_action": 0,
            "steps": 3,
            "true_steps": 2.5,
        }
    )
    assert measure(truths[:1], [Answer(frames("bbbbb"))], 0.2, 0.3)["next_action"] == 100


def test_calibration_error_is_the_gap_between_confidence_and_being_right():
    answer = Answer(frames("aabbb"), np.array([0.5, 0.5, 1, 1, 1]))
    assert calibration_error(calibration_bins(frames("aaabbbcccc"), answer, 0.2)) == pytest.approx(1 / 5)


@pytest.fixture(scope="module", autouse=True)
def shorter_epochs():
    with pytest.MonkeyPatch.context() as patch:
        shorten_epochs(patch, 2048)
        yield


@pytest.fixture(scope="module")
def crossed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crossed")
    options = {
        "fps": 2,
        "cross_validate": True,
        "epochs": 2,
        "out": folder / "models",
        "cache": folder / "cache",
    }
    result = kgaa.evaluate(toy.mstcn(folder / "data"), save_predictions=folder / "saved", **options)
    return folder, options, result


def test_cross_validation_beats_the_baselines_on_every_split(crossed):
    _, _, result = crossed
    assert result.values_of("split") == [1, 2]
    for given in (True, False):
        assert result.mean("moc", "model", given)[0] > 10 + result.mean("moc", "repeat-last")[0]
    assert result.mean("moc", "model", False)[0] > result.mean("moc", "prior", False)[0]


def test_kept_models_are_reused_only_for_the_same_options(crossed):
    folder, options, result = crossed
    tasks = set()
    assert kgaa.evaluate(folder / "data", progress=lambda task, *_: tasks.add(task), **options) == result
    assert "training" not in tasks
    with pytest.raises(OptionError, match="other data or options"):
        kgaa.evaluate(folder / "data", **options | {"seed": 1})


def test_saved_predictions_score_as_the_model_did(crossed):
    folder, _, result = crossed
    assert len((folder / "saved" / "obs-0.2" / "P0_shelf.txt").read_text().split()) == 50
    again = kgaa.evaluate(folder / "data", fps=2, predictions=folder / "saved")
    assert all(
        again.mean(metric, "predictions") == result.mean(metric) for metric in ("moc", "accuracy", "edit")
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [("measure\n" * 39, "it has 39 labels; write one for each of the 50"), ("mesure\n" * 40, "did you mean")],
)
def test_a_bad_prediction_file_is_named(crossed, tmp_path, text, words):
    (tmp_path / "obs-0.2").mkdir()
    (tmp_path / "obs-0.2" / "P0_shelf.txt").write_text(text)
    with pytest.raises(DataError, match=rf"P0_shelf\.txt.*{words}"):
        kgaa.evaluate(crossed[0] / "data", fps=2, predictions=tmp_path)


def test_a_model_remembers_its_options_and_is_never_scored_on_its_training_videos(crossed, run):
    folder, _, result = crossed
    model = folder / "models" / "model-2"
    printed = json.loads(run("evaluate", folder / "data", "--model", model, "--json").stdout)
    assert printed["splits"] == [2] and printed["by_split"] == [
        s for s in result.to_dict()["by_split"] if s["split"] == 2
    ]
    text = run("evaluate", folder / "data", "--model", model).stdout
    assert f"{printed['means'][0]['moc']:.2f}" in text and all(
        word in text for word in ("not given", "repeat-last", "prior")
    )
    with pytest.raises(OptionError, match="was trained on P0_shelf"):
        kgaa.evaluate(folder / "data", model=model, split=1)


def test_recognised_labels_replace_the_true_ones_for_the_model_and_the_baseline(crossed, tmp_path):
    folder, _, _ = crossed
    (tmp_path / "obs-0.2").mkdir()
    for task, wrong in {"lamp": "unpack_shelf\n" * 16, "shelf": "unplug_lamp\n" * 20}.items():
        (tmp_path / "obs-0.2" / f"P0_{task}.txt").write_text(wrong)
    options = {"model": folder / "models" / "model-1", "alphas": [0.2], "observed": tmp_path}
    result = kgaa.evaluate(folder / "data", **options)
    assert result.input == "recognised labels" and result.mean("accuracy", "repeat-last")[0] == 0
    assert result.mean("accuracy", beta=0.5)[0] < 60
    (tmp_path / "obs-0.2" / "P0_lamp.txt").write_text("unplug_lamp\n" * 30)
    with pytest.raises(DataError, match="30 labels, but 16 frames"):
        kgaa.evaluate(folder / "data", **options)


def test_folds_are_splits_and_the_slow_baselines_come_on_request(tmp_path, briefly):
    for fold in (1, 2):
        toy.mstcn(tmp_path / "data" / f"fold{fold}", width=8 * fold, people=3)
        for bundle in (tmp_path / "data" / f"fold{fold}" / "splits").glob(f"*{fold}.bundle"):
            bundle.unlink()
    names = ["futr", "paper", "graph-only"]
    result = kgaa.evaluate(tmp_path / "data", fps=2, cross_validate=True, epochs=1, width=16, baselines=names)
    assert result.input == "features" and result.values_of("split") == [1, 2]
    assert result.values_of("system") == ["model", *names, "repeat-last", "prior"]
