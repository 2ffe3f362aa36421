import inspect
import json
import logging

import media
import pytest
import tiny

import kgaa
from kgaa.cli import console


def test_the_three_commands_and_a_second_run_that_computes_nothing(cache, clip, run):
    media.counting(clip.parent / "more" / "other.MOV", 2, first=100)
    commands = [("extract-features", clip.parent), ("detect-objects",), ("anticipate", clip, "--beta", 0.5)]
    features, objects, forecast = first = [run(*command) for command in commands]
    assert [result.exit_code for result in first] == [0, 0, 0]
    assert features.stdout.splitlines()[0] == f"{clip}: 3 x 64 from tiny (computed)"
    assert objects.stdout.count(": cup 0.") == objects.stdout.count("computed") == 2
    for words in ("Step", "Confidence", "Objects   cup", "Concepts", "ten breakfast dishes", "not measured"):
        assert words in " ".join(forecast.stdout.split(" " * 10)).replace("\n ", " ")

    stored = {path: path.stat().st_mtime_ns for path in cache.rglob("*.h5")}
    second = [run(*command).stdout for command in commands]
    assert second == [result.stdout.replace("computed", "cached") for result in first]
    assert stored == {path: path.stat().st_mtime_ns for path in cache.rglob("*.h5")}


def test_json_is_what_the_api_returns(cache, clip, run):
    printed = json.loads(run("anticipate", clip, "--objects", "milk", "--objects", "cocoa", "--json").stdout)
    assert printed == kgaa.load().anticipate(clip, objects=["milk", "cocoa"]).to_dict()
    assert set(printed) == {
        *("observed", "horizon", "steps", "objects", "concepts", "models", "reason"),
        *("state", "run", "task", "now", "done", "next", "remaining", "alerts", "seen"),
    }
    assert list(printed["steps"][0]) == ["action", "start", "end", "confidence"]
    assert printed["objects"] == ["milk", "cocoa", "cup"] and printed["concepts"]
    found = json.loads(run("detect-objects", clip, "--json").stdout)
    assert found == [{"video": str(clip), **kgaa.detect_objects(clip).to_dict()}]


def test_no_forecast_is_an_answer_and_not_a_failure(cache, clip, run, tmp_path):
    result = run("anticipate", clip, "--detector", tiny.detr(tmp_path / "blind", "person"))
    assert result.exit_code == 0 and "No forecast: no object" in result.stdout and "Step" not in result.stdout


@pytest.mark.parametrize("command", ["extract-features", "detect-objects"])
def test_a_bad_video_gets_one_line_and_the_rest_go_on(cache, clip, run, command):
    (clip.parent / "a_bad.mp4").write_text("not a video")
    result = run(command, clip.parent)
    (line,) = [line for line in result.stderr.splitlines() if "a_bad" in line]
    assert result.exit_code == 1 and "not a video" in line
    assert result.stdout.startswith(f"{clip}: ")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("detect-objects", "run extract-features"),
        ("extract-features {tmp}/cache/index", "no such file"),
        ("extract-features {clip} --cache {clip}", "clip.mp4"),
        ("extract-features {clip} --backbone i3d-r50 --weights {tmp}/none", "check --weights"),
        ("detect-objects {clip} --detector {tmp}/videos", "not a transformers model"),
        ("anticipate {clip} --model {tmp}", "no model.json"),
        ("anticipate {clip} --observed {tmp}/none.csv", "none.csv"),
        ("anticipate {clip} --objects anvil", "no object 'anvil'"),
        ("train {tmp} --out {tmp}/m --fps 15", "MS-TCN"),
        ("evaluate {tmp}/none", "no such folder"),
        ("evaluate {tmp} --epochs 3", "only to --cross-validate"),
        ("graph draft {tmp}/videos", "no data set"),
        ("graph check {tmp}/none.yaml", "none.yaml"),
    ],
)
def test_a_failure_is_one_line(cache, clip, tmp_path, run, arguments, words):
    result = run(*(word.format(tmp=tmp_path, clip=clip) for word in arguments.split()))
    assert result.exit_code == 1 and not result.stdout
    assert len(result.stderr.splitlines()) == 1 and words in result.stderr


def test_long_work_shows_progress_on_standard_error(cache, clip, run, monkeypatch):
    monkeypatch.setattr(console, "_QUIET_SECONDS", -1)
    result = run("extract-features", clip)
    assert "clip.mp4: features: 2 of 3" in result.stderr and len(result.stdout.splitlines()) == 1
    assert not logging.getLogger("kgaa").handlers


def test_help_and_warm_stages_import_no_heavy_library(cache, clip, run, python, shared, monkeypatch):
    monkeypatch.setenv("KGAA_BACKBONE", str(shared / "vit"))
    run("extract-features", clip, "--device", "cpu"), run("detect-objects", "--device", "cpu")
    new = media.counting(clip.with_name("new.mp4"), 1, first=7)
    script = "import sys, kgaa.cli; kgaa.cli.main(sys.argv[1:], standalone_mode=False)"
    cases = {
        "--help": "numpy",
        f"extract-features {clip} {new} --device cpu": "torch",
        "detect-objects --device cpu": "torch",
    }
    for arguments, library in cases.items():
        result = python("-X", "importtime", "-c", script, *arguments.split())
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert result.returncode == 0 and "click" in imported and library not in imported


def test_every_public_name_is_there():
    assert all(callable(getattr(kgaa, name)) for name in kgaa.__all__)


def test_help_shows_every_keyword():
    calls = [getattr(kgaa, name) for name in kgaa.__all__ if name.islower()]
    calls += [
        getattr(kgaa.Forecaster, name) for name in ("anticipate", "explain", "suggest", "stream", "watch")
    ]
    kinds = {each.kind for call in calls for each in inspect.signature(call).parameters.values()}
    assert inspect.Parameter.VAR_KEYWORD not in kinds


def test_an_error_names_the_python_argument_only_in_python(clip, run):
    with pytest.raises(
        kgaa.KgaaError, match=r"--train-videos is 0.* \(in Python: train_videos=\)$"
    ) as failure:
        kgaa.train(clip.parent, "unused", train_videos=0)
    assert (
        run("train", clip.parent, "--out", "unused", "--train-videos", 0).stderr
        == f"Error: {failure.value.line}\n"
    )
