"""``kgaa suggest``, and its timelines read back through OpenTimelineIO."""

import json
import shutil
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import media
import numpy as np
import opentimelineio as otio
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.errors import OptionError
from kgaa.reports.editing import _origin
from kgaa.results import Cut, Ranking, Suggestion
from kgaa.runtime.networks import Network, Pretrained

NTSC = Fraction(30000, 1001)
SHELF, LAMP = map(list, toy.TASKS.values())


def filmed(path, steps, seconds=6, fps=5):
    """Each action is a grey of its own."""
    greys = np.repeat([20 + 30 * toy.LABELS.index(step) for step in steps], round(seconds * fps))
    return media.write_video(path, (np.full((32, 48, 3), grey, np.uint8) for grey in greys), fps)


def by_grey(batch):
    """In place of I3D: how many of the window's frames have each grey."""
    actions = np.round((batch[0].mean(axis=(1, 2, 3)) - 20) / 30).astype(int)
    return np.bincount(actions, minlength=8)[None].astype(np.float32), np.ones((1, 1), np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("suggest")


@pytest.fixture
def model(cache, folder, monkeypatch):
    monkeypatch.setenv("KGAA_PRECISION", "fp32")
    monkeypatch.setattr(Pretrained, "network", lambda *_: Network(by_grey, ["grey"]))
    if not (folder / "model").exists():
        rows = ["video,start,end,action"]
        for number in range(8):
            steps, seconds = (SHELF, LAMP)[number % 2], 5 + number // 2
            filmed(folder / "videos" / f"v{number}.mp4", steps, seconds)
            rows += [f"v{number},{seconds * i},{seconds * (i + 1)},{step}" for i, step in enumerate(steps)]
        (folder / "videos" / "annotations.csv").write_text("\n".join(rows))
        kgaa.train(folder / "videos", folder / "model", knowledge=False, epochs=2)
    return kgaa.load(folder / "model")


@pytest.fixture
def library(tmp_path):
    for label in toy.LABELS:
        filmed(tmp_path / "library" / f"{label}.mp4", [label])
    return tmp_path / "library"


@pytest.mark.parametrize("steps", [SHELF, LAMP])
@pytest.mark.parametrize("done", [1, 2, 3])
def test_the_next_steps_clip_ranks_first(model, library, tmp_path, steps, done):
    best = model.suggest(filmed(tmp_path / "clip.mp4", steps[:done]), library).suggestions[0]
    assert (best.clip.stem, best.action, best.start, best.end) == (steps[done], steps[done], 0, 6)


def test_a_surprise_belongs_to_the_task_but_is_not_next(model, library, tmp_path):
    ranking = model.suggest(filmed(tmp_path / "clip.mp4", LAMP[:1]), library, surprise=True)
    assert {each.action for each in ranking.suggestions[:2]} == set(LAMP[2:])
    assert not {each.action for each in ranking.suggestions} & set(LAMP[:2])


def test_a_stretch_inside_a_long_video_gets_its_in_and_out_points(model, tmp_path, run, folder):
    clip = filmed(tmp_path / "library" / "clip.mp4", [*SHELF[:2], SHELF[2]])
    shutil.copy(
        filmed(tmp_path / "library" / "long.mp4", [*LAMP[:2], SHELF[2], LAMP[3]], 7), clip.with_name("z.mp4")
    )
    (tmp_path / "library" / "bad.mp4").write_text("not a video")
    result = run(
        "suggest", clip, "--library", clip.parent, "--model", folder / "model", "--until", 11, "--json"
    )
    best, *rest = json.loads(result.stdout)
    assert list(best) == ["clip", "start", "end", "action", "score"] and best["action"] == SHELF[2]
    assert 14 <= best["start"] < 16 and 19 < best["end"] <= 21
    assert {Path(each["clip"]).name for each in (best, *rest)} == {"long.mp4"} and "bad.mp4" in result.stderr


def test_a_model_of_videos_gives_on_a_file_what_anticipate_does(model, tmp_path):
    clip = filmed(tmp_path / "clip.mp4", SHELF[:2])
    for live in model.watch(clip):
        assert live.steps == model.anticipate(clip, until=live.observed).steps
    assert [step.action for step in model.explain(clip, observed=[(LAMP[0], 0, 1)]).seen] == [
        LAMP[0],
        *SHELF[:2],
    ]


def test_the_starter_suggests_by_objects_and_says_so(cache, clip, tmp_path, run):
    media.counting(tmp_path / "library" / "a.mp4", 3, first=99)
    result = run("suggest", clip, "--library", tmp_path / "library", "--objects", "teabag")
    assert "a.mp4" in result.stdout and "objects alone" in result.stderr
    assert "--library" in run("suggest", clip, "--library", tmp_path / "none").stderr


@pytest.mark.parametrize("suffix", [".otio", ".edl", ".xml"])
def test_exports_read_back_with_the_same_frames_at_drop_frame(model, tmp_path, suffix):
    def stamped(name, steps, timecode):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        media.ffmpeg(
            "-i",
            filmed(tmp_path / "x.mp4", steps, 5, NTSC),
            "-c",
            "copy",
            "-timecode",
            timecode,
            tmp_path / name,
        )

    stamped("clip.mov", SHELF[:1], "00:59:58;00")
    stamped("library/a b&c.mov", [LAMP[0], SHELF[1], LAMP[3]], "10:00:53;10")
    ranking = model.suggest(tmp_path / "clip.mov", tmp_path / "library", top=1)
    kgaa.export_timeline(ranking, file := tmp_path / f"cut{suffix}")
    timeline = otio.adapters.read_from_file(str(file), **({"rate": float(NTSC)} if suffix == ".edl" else {}))
    (best,), clips = ranking.suggestions, list(timeline.find_clips())
    frames = [(clip.source_range.start_time.value, clip.source_range.duration.value) for clip in clips]
    assert frames == [(107832, 150), (1080520 + best.first, best.last - best.first)] and best.first > 100
    assert [clip.source_range.duration.rate for clip in clips] == pytest.approx([float(NTSC)] * 2, abs=1e-9)
    assert (
        clips[1].media_reference.target_url == best.clip.as_uri()
        and clips[1].range_in_parent().start_time.value == 150
    )
    if suffix == ".edl":
        assert "FCM: DROP FRAME" in file.read_text() and "00:59:58;00 01:00:03;00" in file.read_text()


@given(
    st.integers(0, 2_000_000),
    st.sampled_from([(NTSC, True), (NTSC, False), (2 * NTSC, True), (Fraction(25), False)]),
)
def test_timecode_is_counted_as_opentimelineio_counts_it(frame, counting):
    rate, drop = counting
    timecode = otio.opentime.to_timecode(otio.opentime.RationalTime(frame, float(rate)), float(rate), drop)
    assert _origin(Cut(Path(), rate, 0, 1, 1, timecode)) == frame


def test_an_edl_keeps_non_drop_labels_and_refuses_what_it_cannot_say(tmp_path):
    clip = Cut(Path("a\n002  X.mov"), NTSC, 0, 60, 60, "01:00:00:00")
    other = Suggestion(Path("b.mov"), NTSC, 1800, 1830, 2000, None, "x\n003", 0.5)
    kgaa.export_timeline(Ranking(clip, (other,)), tmp_path / "a.edl")
    events = [line.split()[4:] for line in (tmp_path / "a.edl").read_text().splitlines() if line[:1] == "0"]
    assert events == [
        ["01:00:00:00", "01:00:02:00", "00:00:00:00", "00:00:02:00"],
        ["00:01:00:00", "00:01:01:00", "00:00:02:00", "00:00:03:00"],
    ]
    changes = {
        "one rate": {"rate": Fraction(25)},
        "15 fps": {"rate": Fraction(15)},
        "drop": {"timecode": "0:0:0;0"},
    }
    for words, change in changes.items():
        with pytest.raises(OptionError, match=words):
            kgaa.export_timeline(ranking := Ranking(clip, (replace(other, **change),)), tmp_path / "b.edl")
        kgaa.export_timeline(ranking, tmp_path / "b.otio")
