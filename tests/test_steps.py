import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.apps.statements import stated_objects, stated_steps
from kgaa.errors import DataError, OptionError
from kgaa.types import Segment

GRAPH = kgaa.load_graph()
STEPS = [Segment("take_cup", 0, 2.5), Segment("pour_milk", 2.5, 75)]


def read(folder, content, video="day1/clip.mp4"):
    (folder / "steps.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return stated_steps(folder / "steps.csv", Path(video), GRAPH)


@pytest.mark.parametrize(
    "content",
    [
        "start,end,action\n0,2.5,take_cup\n2.5,75,pour_milk\n",
        "Action;End;Start\r\nPour Milk;75;2,5\r\n;;\r\nTake-Cup;2,5;0".encode("utf-8-sig"),
        "Mine\n\nStart (s)\tEnd time\tACTION\n0:00\t0:02.5\ttake cup\n0:00:02,500\t1:15\tadd milk".encode(
            "utf-16"
        ),
        'start, end, action, note\n0, "2,5", take_cup, "très vite, déjà"\n2.5s, 75 s, pour_milk,\n'.encode(
            "cp1252"
        ),
        "video,start,end,action\nclip,0,2.5,take_cup\nother,0,9,fry_egg\nCLIP.mp4,2.5,75,pour_milk\n",
        "video,start,end,action\nday1\\clip.mp4,0,2.5,take_cup\nday2\\clip.mp4,0,9,fry_egg\nday1/clip,2.5,75,pour_milk\n",
    ],
)
def test_a_steps_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == STEPS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("start frame,end frame,action\n0,75,take_cup\n", "frame numbers; give the rate"),
        ("start (min),end (min),action\n0,75,take_cup\n", "no line names the columns"),
        ("start,end,action\n", "lists no steps"),
        ("start,end,action\n0,2,5,take_cup\n", ":2: there are more cells"),
        ("start,end,action\n0,soon,take_cup\n", ":2: the end 'soon' is not a time"),
        ("start,end,action\n0,00:00:02:12,take_cup\n", "is not a time"),
        ("start;end;action\n0;1,250;take_cup\n", "could mark thousands"),
        ("start,end,action\n\n5,2,take_cup\n", ":3: the end .* is not after"),
        ("start,end,action\n0,2,take_cop\n", ":2: .*did you mean 'take_cup'"),
        ("start,end,action\n0,2,cup\n", "no action 'cup'"),
        ("start,end,action\n0,5,take_cup\n2,9,pour_milk\n", ":3: it starts before take_cup ends"),
        ("video,start,end,action\nother,0,5,take_cup\n", "no row is for clip.mp4"),
        ("video,start,end,action\na/clip,0,5,take_cup\nb/clip,0,5,fry_egg\n", "could both be"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, words):
    with pytest.raises(DataError, match=rf"steps\.csv.*{words}"):
        read(tmp_path, content)


@pytest.mark.parametrize("end", ["1,200.5", "1.200,5", "1\xa0200,5"])
def test_thousands_are_read_where_decimals_make_them_plain(tmp_path, end):
    assert read(tmp_path, f"start;end;action\n0;{end};take_cup\n") == [Segment("take_cup", 0, 1200.5)]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("濒撮笺揽", "utf-8"), ("a 👨‍🔧 ✅", "utf-8"), ("añadir_azúcar", "cp1252"), ("нарезать лук", "cp1251")],
)
def test_a_video_is_found_however_its_name_is_encoded(tmp_path, name, encoding):
    content = f"video,start,end,action\n{name},0,2.5,take_cup\n{name.upper()},2.5,75,pour_milk\n"
    assert read(tmp_path, content.encode(encoding), unicodedata.normalize("NFD", f"{name}.mp4")) == STEPS


@given(st.integers(1, 10**7))
def test_clock_times_equal_seconds(tmp_path_factory, centiseconds):
    minutes, seconds = divmod(centiseconds / 100, 60)
    for clock in (
        f"{minutes:.0f}:{seconds:05.2f}",
        f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:05.2f}",
    ):
        (step,) = read(tmp_path_factory.mktemp("steps"), f"start,end,action\n0,{clock},take_cup\n")
        assert step.end == pytest.approx(centiseconds / 100)


def test_objects_are_taken_by_their_everyday_names():
    assert stated_objects(" Eggs, frying pan;Tea-Bag,,tomatoes,glasses,egg", GRAPH) == [
        "egg",
        "pan",
        "teabag",
        "tomato",
        "glass",
    ]
    with pytest.raises(OptionError, match=r"no object 'spatular' \(did you mean 'spatula'"):
        stated_objects(["egg", "spatular"], GRAPH)
