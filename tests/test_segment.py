"""``kgaa segment``, and its exports read back as training reads them."""

import json
from dataclasses import replace

import media
import numpy as np
import pytest
import takes
import webvtt
from test_tracking import WHOLE, trained

import kgaa
from kgaa.datasets.layouts import open_dataset
from kgaa.errors import OptionError
from kgaa.evaluation.metrics import edit_score, matches
from kgaa.models import smoothing
from kgaa.settings import settings_from
from kgaa.types import Segment, Step

STEPS = Step("=take <cup>", 0, 1.5, 0.9), Step("rincé, à fond", 2, 4, 0.6)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    trained(folder := tmp_path_factory.mktemp("segment"), takes.usual(4))
    return folder / "model"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "new").mkdir()
    for name, script in {"a": f"empty wet rub soap empty {WHOLE}", "b": WHOLE, "c": "coffee"}.items():
        np.save(tmp_path / "new" / f"{name}.npy", takes.rows_of(takes.script_of(script)).T)
    return tmp_path / "new"


def test_a_folder_is_labelled_without_idle_time_and_the_least_sure_video_is_named(model, files, run):
    result = run("segment", files, "--model", model, "--json")
    a, b, c = json.loads(result.stdout)
    assert [step["action"] for step in a["steps"]] == f"wet rub soap {WHOLE}".split() and c["steps"] == []
    assert [step["start"] for step in a["steps"]] == pytest.approx([6, 12, 18, 30, 36, 42, 48, 54], abs=0.6)
    assert (b["video"], b["steps"][0]["start"], b["steps"][-1]["end"]) == (str(files / "b.npy"), 0, 30)
    assert (
        min(step["confidence"] for step in b["steps"]) > 0.8 and f"first: {files / 'c.npy'}" in result.stderr
    )


def test_a_long_video_is_smoothed_in_parts_with_the_same_result(model, files, monkeypatch):
    (whole,) = kgaa.load(model).segment(files / "a.npy")
    monkeypatch.setattr(smoothing, "_AHEAD", 16)
    assert [vars(step) for step in next(kgaa.load(model).segment(files / "a.npy")).steps] == [
        pytest.approx(vars(step), abs=0.01) for step in whole.steps
    ]


def test_a_bad_file_fails_the_command_but_not_the_others(model, files, run):
    np.save(files / "b.npy", np.full((takes.WIDTH, 9), np.nan))
    result = run("segment", files, "--model", model, "--export", files)
    assert result.exit_code == 1 and "b.npy: the features hold NaN" in result.stderr
    assert (files / "annotations.csv").read_text().count("a.npy") == 8


def test_a_model_that_has_not_seen_its_steps_is_refused(clip):
    with pytest.raises(OptionError, match="has not learnt"):
        kgaa.load().segment(clip)


@pytest.fixture
def found(tmp_path):
    names = "-day 1/take.mp4", "day2/take.mp4", "é & #%41.mp4"
    return [kgaa.Segmentation(media.counting(tmp_path / "videos" / name, 4), STEPS, 0.7) for name in names]


@pytest.mark.parametrize("kind", ["csv", "eaf", "label-studio"])
def test_an_export_trains_once_it_is_corrected(found, tmp_path, kind):
    fps = 10 if kind == "label-studio" else None
    files = kgaa.export_annotations(found, tmp_path / "videos", format=kind, fps=fps)
    if kind == "label-studio":  # accepting a prediction makes it an annotation
        files[0].write_text(files[0].read_text().replace('"predictions"', '"annotations"'))
    read = open_dataset(tmp_path / "videos", fps, settings_from().cache).timelines
    assert {timeline.video for timeline in read} == {each.video for each in found}
    for timeline in read:
        assert timeline.segments[::2] == tuple(Segment(s.action, s.start, s.end) for s in STEPS)
    assert kind != "csv" or not any(cell in files[0].read_text() for cell in ('"=', '"-'))


def test_subtitles_lie_beside_their_videos(found, tmp_path):
    files = kgaa.export_annotations(found, tmp_path / "videos", format="vtt")
    assert files == [each.video.with_suffix(".vtt") for each in found]
    cue = webvtt.read(files[0])[0]
    assert (cue.end, cue.raw_text) == ("00:00:01.500", "=take &lt;cup&gt; (90%)")


@pytest.mark.parametrize(
    ("kind", "theirs"),
    [("csv", "annotations.csv"), ("csv", "Annotations.xlsx"), ("csv", "x/a.eaf"), ("vtt", "day2/take.vtt")],
)
def test_no_file_of_the_users_is_replaced_or_hidden(found, tmp_path, kind, theirs):
    (file := tmp_path / "out" / theirs).parent.mkdir(parents=True)
    file.write_text("corrected")
    with pytest.raises(OptionError, match="your own labels"):
        kgaa.export_annotations(found, tmp_path / "out", format=kind)
    assert [each for each in (tmp_path / "out").rglob("*") if each.is_file()] == [file]
    assert file.read_text() == "corrected"


def test_the_refusal_comes_before_the_work(model, files, run):
    (files / "annotations.csv").write_text("corrected")
    result = run("segment", files, "--model", model, "--export", files)
    assert result.exit_code == 1 and "your own labels" in result.stderr and not result.stdout


def test_the_segmental_metrics():
    a, b, c = Segment("a", 0, 10), Segment("b", 10, 20), Segment("c", 20, 30)
    said = [replace(a, end=5), replace(a, start=5), replace(b, end=14), replace(c, start=14)]
    assert matches([a, b, c], said) == 2 and edit_score([a, b, c], said) == 0.75
