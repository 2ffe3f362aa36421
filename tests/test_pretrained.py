"""The real stand-ins and frame backbones on real pictures. Skipped where they cannot be downloaded."""

import json
import runpy
import shutil
import tarfile
from pathlib import Path

import media
import numpy as np
import pytest
import timm
import torch
import transformers as hf
from conftest import shorten_epochs
from test_backbones import stock_rows
from test_features import cosines
from test_forecast import DISHES, assert_dish

import kgaa
from kgaa.errors import DownloadError
from kgaa.pipeline.backbones import backbone_for
from kgaa.pipeline.backbones.i3d import TrailingWindows
from kgaa.pipeline.detectors.grounding_dino import split_prompts
from kgaa.settings import settings_from
from kgaa.storage.downloads import hub_folder
from kgaa.video.sampling import sample


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    cache = tmp_path_factory.mktemp("pretrained")
    try:
        for name in ("timm/resnet50.a1_in1k", "facebook/detr-resnet-50", "facebook/dinov2-small"):
            hub_folder(name, settings_from(cache=cache).cache)
    except DownloadError as error:
        pytest.skip(str(error))
    return cache


@pytest.fixture(autouse=True)
def stand_ins(clean_environment, folder, monkeypatch):
    monkeypatch.setenv("KGAA_CACHE", str(folder))
    monkeypatch.setenv("KGAA_BACKBONE", "i3d-r50-imagenet")
    monkeypatch.setenv("KGAA_DETECTOR", "facebook/detr-resnet-50")


@pytest.fixture(scope="module")
def coffee(folder):
    runpy.run_path(Path(__file__).parents[1] / "demo" / "make_clip.py")["make_clip"](folder / "coffee.mp4")
    return folder / "coffee.mp4"


def test_the_demo_clip_shows_a_cup_and_a_spoon_and_gets_a_drink(coffee):
    forecast = kgaa.load().anticipate(coffee, beta=0.5)
    assert {"cup", "spoon"} <= set(forecast.objects)
    assert {step.action for step in forecast.steps} & {"pour_coffee", "spoon_powder", "add_teabag"}


def test_the_backbone_falls_back_to_the_stand_in_with_one_notice(coffee, server, monkeypatch, caplog):
    monkeypatch.delenv("KGAA_BACKBONE")
    monkeypatch.setenv("KGAA_WEIGHTS_URL", server.url)
    assert [kgaa.extract_features(coffee).recipe.model for _ in range(2)] == ["i3d-r50-imagenet"] * 2
    (notice,) = [message for message in caplog.messages if "stands in" in message]
    assert "motion" in notice and "--weights" in notice and len(server.requests) == 1


def test_the_inflated_network_sees_a_still_picture_as_resnet_does(coffee):
    picture = torch.from_numpy(next(TrailingWindows().read(coffee, TrailingWindows().ends(2), "pyav"))[0])
    weights = hub_folder("timm/resnet50.a1_in1k", settings_from().cache) / "model.safetensors"
    resnet = timm.create_model("resnet50.a1_in1k", checkpoint_path=weights).eval()
    mean, deviation = (torch.tensor(resnet.default_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        expected = resnet(((picture / 255 - mean) / deviation).permute(2, 0, 1)[None]).softmax(1)
        _, scores = backbone_for(settings_from()).module()[0](picture.expand(1, 8, -1, -1, -1))
    torch.testing.assert_close(scores, expected, atol=1e-4, rtol=1e-3)


def test_the_kitchen_graph_fits_one_prompt():
    try:
        tokenizer = hf.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    except OSError as error:
        pytest.skip(f"BERT's tokenizer cannot be downloaded: {error}")
    phrases = [node.phrase for node in kgaa.load_graph().of_kind("object")]
    (prompt,) = split_prompts(tokenizer, phrases, 256)
    assert prompt.tokens == tokenizer(" ".join(f"{phrase}." for phrase in phrases))["input_ids"]


def test_the_kitchen_graph_covers_breakfast_and_50salads(data):
    actions = {node.name for node in kgaa.load_graph().of_kind("action")}
    for name, count in {"breakfast": 48, "50salads": 19}.items():
        with tarfile.open(data / f"{name}.tar.xz") as archive:
            labels = set(archive.extractfile(f"{name}/mapping.txt").read().decode().split()[1::2])
        assert len(labels) == count and labels <= actions


def test_a_row_of_a_clip_of_each_step_agrees_with_plain_fp32(data):
    module = backbone_for(settings_from()).module()[0]
    outcomes = list(kgaa.extract_all((data / "kitchen-clips").glob("*_0.mp4"), until=2))
    for outcome in outcomes:
        with torch.no_grad():
            plain, _ = module(
                torch.from_numpy(
                    np.stack(list(TrailingWindows().read(outcome.path, TrailingWindows().ends(2), "pyav")))
                )
            )
        assert cosines(outcome.value.values, plain.numpy()).min() >= 0.995
    assert len(outcomes) == 5


@pytest.fixture
def quick_detr(folder, monkeypatch):
    """The real weights on smaller pictures, and not converted for each new shape."""
    if not (copy := folder / "detr").exists():
        shutil.copytree(hub_folder("facebook/detr-resnet-50", settings_from().cache), copy)
        hf.DetrImageProcessor(size={"shortest_edge": 360, "longest_edge": 640}).save_pretrained(copy)
    for name, value in {"DETECTOR": copy, "RUNTIME": "torch", "BACKBONE": "tiny"}.items():
        monkeypatch.setenv(f"KGAA_{name}", str(value))


def test_whisking_gets_a_forecast_and_weight_lifting_gets_none(data, run, quick_detr):
    clips = data / "kitchen-clips" / "whisk_batter_2.mp4", data / "kinetics-check" / "clean_and_jerk.mp4"
    whisking, lifting = (
        json.loads(run("anticipate", clip, "--beta", 0.5, "--json").stdout) for clip in clips
    )
    assert whisking["steps"] and whisking["reason"] is None
    assert lifting["steps"] == lifting["objects"] == [] and lifting["reason"]


@pytest.mark.parametrize("objects", DISHES)
def test_stated_objects_outweigh_the_clutter_of_a_real_clip(data, quick_detr, objects):
    assert_dish(
        kgaa.load().anticipate(data / "kitchen-clips" / "whisk_batter_2.mp4", objects=objects), objects
    )


def test_dinov2_on_the_fast_path_agrees_with_transformers(data):
    clip = data / "kitchen-clips" / "mix_corn_1.mp4"
    features = kgaa.extract_features(clip, backbone="dinov2", rate=1)
    pictures = [picture(None) for picture in sample(clip, features.times - 0.002, "pyav")]
    expected = stock_rows(hub_folder("facebook/dinov2-small", settings_from().cache), pictures, 224, 16)
    assert features.values.shape == (5, 6144) and cosines(features.values, expected).min() >= 0.995


STEPS = "chop_cucumber", "mix_corn", "whisk_batter", "fill_lettuce_wrap"


@pytest.fixture
def followed(data, folder, monkeypatch):
    """A model of four takes, stitched from two recordings of each step, and a maker of other videos."""
    monkeypatch.setenv("KGAA_BACKBONE", "dinov2")
    clips = {step[0]: f"{data}/kitchen-clips/{step}_{{}}.mp4" for step in STEPS}
    others = {"B": "color=black:s=640x360:d=5", "K": data / "kinetics-check" / "walking_the_dog.mp4"}
    frozen = "trim=start_frame=60:end_frame=61,setpts=0,tpad=stop_mode=clone:stop_duration=5,"

    def stitch(parts, name=None):
        """Each part is a step's initial and a recording. S is a still from one, B is black and K a dog."""
        path, inputs, filters = folder / (name or f"{parts.replace(' ', '')}.mp4"), [], ""
        for number, part in enumerate(parts.split()):
            source = others.get(part) or clips[part[-2]].format(part[-1])
            inputs += [*["-f", "lavfi"] * (part == "B"), "-i", source]
            filters += (
                f"[{number}]{frozen * (part[0] == 'S')}fps=4,scale=320:180,setsar=1,trim=0:5[v{number}];"
            )
        joined = "".join(f"[v{number}]" for number in range(len(parts.split())))
        path.parent.mkdir(exist_ok=True)
        media.ffmpeg(
            *inputs, "-filter_complex", f"{filters}{joined}concat=n={len(parts.split())}", "-qp", 0, path
        )
        return path

    if not (folder / "model").exists():
        shorten_epochs(monkeypatch, 512)
        rows = ["video,start,end,action"]
        for take, recordings in enumerate(["0101", "1010", "0011", "1100"]):
            stitch(
                " ".join(step[0] + n for step, n in zip(STEPS, recordings, strict=True)), f"takes/{take}.mp4"
            )
            rows += [f"{take},{5 * i},{5 * i + 5},{step}" for i, step in enumerate(STEPS)]
        (folder / "takes" / "annotations.csv").write_text("\n".join(rows))
        kgaa.train(folder / "takes", folder / "model", knowledge=False, epochs=2, rate=1)
    return kgaa.load(folder / "model"), stitch


def lines_of(model, video):
    rows, tracker = model.model.recogniser.read(model.sources.features(video))[0], model.model.tracker
    return [tracker.situation(track, track.time) for track in tracker.tracks(tracker.start, rows)]


@pytest.mark.parametrize(
    ("parts", "raised"),
    [("c0 w1 m1 f0", [("out_of_order", "mix_corn")]), ("c1 w1 f1", [("skipped", "mix_corn")])],
)
def test_swapped_and_skipped_steps_are_followed(followed, parts, raised):
    model, stitch = followed
    lines, wanted = lines_of(model, stitch(parts)), [part[0] for part in parts.split()]
    assert [line.now.action[0] for line in lines[3::5]] == wanted
    assert [step.action[0] for step in lines[-1].done] == wanted[:-1]
    assert [(alert.kind, alert.action) for alert in lines[-1].alerts] == raised


def test_black_still_and_unrelated_video_never_give_a_step(followed):
    model, stitch = followed
    for parts, state in {"B": "unknown", "Sc0": "idle", "K": "unknown"}.items():
        assert {(line.state, line.now, line.done) for line in lines_of(model, stitch(parts))} == {
            (state, None, ())
        }


def test_two_people_are_two_clean_runs_and_nothing_looks_ahead(followed):
    model, stitch = followed
    lines = list(model.watch(stitch("c0 m0 w0 f0 c1 m1 w1 f1")))
    assert [(line.run, line.now.action) for line in lines[3::5]] == [
        (run, s) for run in (1, 2) for s in STEPS
    ]
    assert [line.next[0].action for line in lines[23:38:5]] == list(STEPS[1:])
    assert not any(line.alerts for line in lines)
    other_ending = stitch("c0 m0 B")
    assert lines[9].to_dict().items() >= model.anticipate(other_ending, until=10).to_dict().items()
    best = model.suggest(other_ending, stitch("m1 w1", "library/a.mp4").parent, until=9).suggestions[0]
    assert (best.action, round(best.start / 5)) == ("whisk_batter", 1)
