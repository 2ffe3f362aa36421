import shutil
import tarfile

import media
import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.datasets.dataset import gapless, hold_out
from kgaa.datasets.layouts import open_dataset, with_splits
from kgaa.errors import DataError, ModelError, OptionError
from kgaa.settings import settings_from
from kgaa.types import Segment


def read(folder, fps=None):
    return open_dataset(folder, fps, settings_from().cache)


@pytest.fixture
def dataset(tmp_path):
    return toy.mstcn(tmp_path / "data", width=12)


def test_timelines_read_the_same_from_windows_and_a_split_selects_them(dataset):
    clean = read(dataset, 2).timelines
    assert clean[0].segments[:2] == (Segment("unplug_lamp", 0, 10), Segment("measure", 10, 20))
    file = dataset / "groundTruth" / "P1_lamp.txt"
    text = file.read_text().strip().replace("swap_bulb", "Swap Bulb", 3).replace("\n", "\r\n")
    file.write_bytes(text.encode("utf-8-sig"))
    (dataset / "splits" / "train.split3.bundle").write_text(
        "P1_lamp.txt\r\n\r\n./data/groundTruth/P3_shelf.txt"
    )
    assert read(dataset, 2).timelines == clean
    assert [timeline.name for timeline in read(dataset, 2).splits[3].train] == ["P1_lamp", "P3_shelf"]


def spoil_features(dataset, change):
    file = dataset / "features" / "P3_lamp.npy"
    np.save(file, change(np.load(file)))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda d: (d / "mapping.txt").write_text("0 unplug_lamp\n1 measures\n"),
            r"P0_lamp\.txt:21: 'measure' is not in",
        ),
        (lambda d: (d / "features" / "P3_lamp.npy").unlink(), r"P3_lamp\.txt: there is no features"),
        (lambda d: (d / "features" / "P3_lamp.npy").write_text("x"), r"P3_lamp\.npy: cannot read"),
        (
            lambda d: spoil_features(d, lambda x: x[:, :-11]),
            r"P3_lamp\.txt: the labels last 40.0 s .*P3_lamp\.npy",
        ),
        (
            lambda d: spoil_features(d, lambda x: x[:-1]),
            r"P3_lamp\.npy: .* 12 values a row.* not from .* 11 values",
        ),
        (lambda d: spoil_features(d, lambda x: x * np.nan), r"P3_lamp\.npy: the features hold NaN"),
        (
            lambda d: (d / "splits" / "test.split1.bundle").write_text("P3_lamp"),
            r"test\.split1\.bundle: P3_lamp is in train",
        ),
        (
            lambda d: (d / "splits" / "test.split1.bundle").write_text("P9_lamp"),
            r"test\.split1\.bundle:1: there is no",
        ),
    ],
)
def test_a_mistake_names_its_file_before_training(dataset, tmp_path, spoil, words):
    spoil(dataset)
    with pytest.raises((DataError, ModelError), match=words):
        kgaa.train(dataset, tmp_path / "m", fps=2)
    assert not list(tmp_path.glob("m/*"))


def test_one_run_names_every_file_with_a_mistake(dataset, tmp_path, run):
    for name in ("P1_lamp", "P2_shelf", "P4_lamp"):
        np.save(dataset / "features" / f"{name}.npy", np.zeros((12, 300)))
    *others, last = run("train", dataset, "--out", tmp_path / "m", "--fps", 2).stderr.splitlines()
    assert ["P1_lamp.npy" in last, "P2_shelf.npy" in others[0], "P4_lamp.npy" in others[1]] == [True] * 3


def test_a_rate_is_never_guessed(dataset):
    with pytest.raises(OptionError, match="give --fps"):
        read(dataset)


def test_one_persons_videos_are_not_on_both_sides(dataset):
    fitted, held = hold_out(read(dataset, 2).timelines, np.random.default_rng(0))
    assert len(fitted) + len(held) == 12 and held
    assert not {t.name[:2] for t in fitted} & {t.name[:2] for t in held}


def test_a_data_set_without_splits_tests_each_video_once(dataset):
    shutil.rmtree(dataset / "splits")
    splits = with_splits(read(dataset, 2)).splits.values()
    assert sorted(t.name for split in splits for t in split.test) == [
        t.name for t in read(dataset, 2).timelines
    ]
    assert all(not {t.name[:2] for t in s.train} & {t.name[:2] for t in s.test} for s in splits)


@pytest.fixture
def annotated(tmp_path):
    for name in ("a.mp4", "day1/b.MOV", "day2/b.MOV"):
        media.counting(tmp_path / "own" / name, 6)

    def with_rows(*rows):
        (tmp_path / "own" / "Annotations.csv").write_text("\n".join(["video,start,end,action", *rows]))
        return read(tmp_path / "own")

    return with_rows


def test_annotations_become_timelines_with_idle_time_in_the_gaps(annotated):
    data = annotated("A,3,4,Take Cup", "day2/b,0,5.8,take_cup", "a.mp4,1,2.95,wash", "day1\\b.mov,0,6.2,wash")
    assert {timeline.name: timeline.segments for timeline in data.timelines} == {
        "a": (
            Segment("background", 0, 1),
            Segment("wash", 1, 3),
            Segment("Take Cup", 3, 4),
            Segment("background", 4, 6),
        ),
        "day1_b.MOV": (Segment("wash", 0, 6),),
        "day2_b.MOV": (Segment("Take Cup", 0, 5.8),),
    }


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("a,1,3,dry", ":3: it starts before wash ends"),
        ("a,30,60,dry", ":3: it ends at 60 s, but a.mp4 lasts 6.0 s"),
        ("b,0,3,dry", ":3: 'b' could be"),
        ("c,0,3,dry", ":3: there is no video 'c'"),
        (",3,4,dry", ":3: the video is not named"),
    ],
)
def test_a_mistake_in_the_annotations_names_its_line(annotated, row, words):
    with pytest.raises(DataError, match=f"Annotations.csv{words}"):
        annotated("a,0,2,wash", row)


def test_a_label_that_looks_misspelt_is_pointed_out(annotated, caplog):
    annotated("a,0,1,wash_cup", "a,1,2,dry_cup", "a,2,3,wash_cup", "a,3,4,wahs_cup")
    assert [m.partition(".csv")[2] for m in caplog.messages if "only here" in m] == [
        ":5: 'wahs_cup' is used only here; is it 'wash_cup'?"
    ]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 30), st.integers(1, 300)), min_size=1))
def test_a_timeline_has_no_gaps_and_keeps_its_steps(rows):
    steps, now = [], 0
    for action, gap, length in rows:
        steps.append(Segment(action, (now + gap) / 100, (now := now + gap + length) / 100))
    whole = gapless(steps, steps[-1].end + 1, "idle")
    assert [s.start for s in whole] == [0, *(s.end for s in whole[:-1])] and whole[-1].action == "idle"
    for step in steps:
        assert any(s.action == step.action and s.start <= step.start and step.end <= s.end for s in whole)


@pytest.mark.parametrize("beside", [True, False])
def test_the_breakfast_download_is_read_with_its_splits(tmp_path, beside):
    names = {
        "P03_cam01_P03_tea": ["P03/cam01/P03_tea.avi"],
        "P16_stereo01_P16_tea": ["P16/stereo/P16_tea_ch0.avi", "P16/stereo/P16_tea_ch1.avi"],
    }
    for name, videos in names.items():
        for video in (tmp_path / "videos" / video for video in videos):
            labels = (
                video.with_suffix(".avi.labels")
                if beside
                else tmp_path / "segmentation_coarse" / "tea" / f"{name}.txt"
            )
            for file, text in {
                video: "",
                labels: "1-30 SIL \r\n31-45 take_cup \r\n46-90 add_teabag \r\n",
            }.items():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
    data = read(tmp_path)
    assert {t.name: t.video for t in data.timelines} == {
        name: tmp_path / "videos" / v[0] for name, v in names.items()
    }
    assert data.timelines[0].segments == (
        Segment("SIL", 0, 2),
        Segment("take_cup", 2, 3),
        Segment("add_teabag", 3, 6),
    )
    assert [[t.name[:3] for t in data.splits[k].test] for k in (1, 2)] == [["P03"], ["P16"]]
    labels.write_text("1-30 SIL\n20-45 take_cup\n")
    (labels.parent / "P16_tea_ch0.avi.labels").unlink(missing_ok=True)
    with pytest.raises(DataError, match=r"P16.*:2: it starts before SIL ends"):
        read(tmp_path)


def test_the_downloads_splits_are_the_published_ones(data, tmp_path):
    with tarfile.open(data / "breakfast.tar.xz") as archive:
        bundles = {
            k: archive.extractfile(f"breakfast/splits/test.split{k}.bundle").read().decode().split()
            for k in (1, 2, 3, 4)
        }
    for name in (name for bundle in bundles.values() for name in bundle):
        (tmp_path / name).write_text("1-9 SIL")
    assert {k: sorted(t.file.name for t in s.test) for k, s in read(tmp_path).splits.items()} == {
        k: sorted(bundle) for k, bundle in bundles.items()
    }
