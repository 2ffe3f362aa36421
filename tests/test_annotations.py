"""One timeline, as each tool writes it."""

import datetime
import json

import media
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgaa.datasets.annotations.steps import read_steps
from kgaa.datasets.layouts import open_dataset
from kgaa.errors import DataError
from kgaa.settings import settings_from

EXPECTED = [("background", 0, 1), ("take_cup", 1, 2.5), ("pour_milk", 2.5, 75)]
STEPS = EXPECTED[1:]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def xlsx(folder, video="clip"):
    header = ["Action", "Video", "End time", "Start"]
    rows = [
        ["pour_milk", video, datetime.time(1, 15), "2,5"],
        [],
        ["take_cup", video, datetime.timedelta(seconds=2.5), 1],
    ]
    book = workbook(folder / "Annotations.XLSX", steps=[["My steps"], header, *rows], notes=[["nothing"]])
    book["steps"]["C3"].number_format = "h:mm"  # what Excel makes of a typed 1:15
    book.save(folder / "Annotations.XLSX")
    return folder / "Annotations.XLSX"


def tier(name, *steps, parent=""):
    annotations = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{a}" TIME_SLOT_REF1="t{a}" TIME_SLOT_REF2="t{b}">'
        f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        for value, a, b in steps
    )
    return f'<TIER TIER_ID="{name}" {parent}>{annotations}</TIER>'


def elan(folder, other=None):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{ms}"/>' for n, ms in enumerate([500, 2000, 74500])
    )
    tiers = tier("default", ("take_cup", 0, 1), ("pour_milk", 1, 2)) + tier("unused")
    tiers += other or tier("hand", ("left", 0, 1), parent='PARENT_REF="default"')
    (folder / "session.eaf").write_text(
        '<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/old/sound.wav"/>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/my%20files/v_clip.mp4" TIME_ORIGIN="500"/></HEADER>'
        f"<TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"
    )
    return folder / "session.eaf"


def written(name, content):
    def write(folder):
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder / name

    return write


REGIONS = [
    {"ranges": [{"start": 25, "end": 60}], "timelinelabels": ["take_cup"]},
    {"ranges": [{"start": 61, "end": 1800}], "timelinelabels": ["pour_milk"]},
]
RESULT = [{"type": "choices", "value": {"choices": ["good"]}}, *({"value": region} for region in REGIONS)]
TASK = {
    "id": 7,
    "data": {"video": "/data/upload/3/0a1b2c3d-v_clip.mp4"},
    "annotations": [{"result": RESULT[:2], "was_cancelled": True}, {"result": RESULT}],
    "predictions": [{"result": RESULT[:2]}],
}
EPIC = """narration_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,stop_frame,narration,verb,verb_class,noun,noun_class,all_nouns
0,clip,00:00:01.100,00:00:01.00,00:00:03.23,60,194,"pick up cup, blue",pick-up,0,cup,13,['cup']
1,clip,00:00:02.600,00:00:02.50,00:01:15.00,150,4500,pour milk,pour,9,milk,64,"['milk', 'cup']"
2,absent,00:00:02.600,00:00:02.50,00:00:03.00,150,180,take cup,take,0,cup,13,['cup']
3,absent,00:00:04.600,00:00:04.50,00:00:05.00,270,300,take mug,take,0,mug,13,['mug']
"""  # noqa: E501
SEGMENTS = [{"label": "pour_milk", "segment": [2.5, 75]}, {"label": "take_cup", "segment": ["1", "4"]}]
FRAMES = "video,start frame,End (frames),label\nclip,24,59,take_cup\nclip,60,1800,pour_milk\n"
KINDS = {
    "tsv": written(
        "annotations.tsv", "File\tBegin\tStop\tLabel\nclip\t1\t2.5\ttake_cup\nclip\t2.5\t1:15\tpour_milk"
    ),
    "frames": written("annotations.csv", FRAMES),
    "xlsx": xlsx,
    "elan": elan,
    "label studio": written("annotations.json", [TASK]),
    "json-min": written(
        "annotations.json", [{"video": "/data/local-files/?d=day%201/v_clip.mp4", "x": REGIONS}]
    ),
    "epic": written("annotations.csv", EPIC),
    "activitynet": written(
        "annotations.json", {"database": {v: {"annotations": SEGMENTS} for v in ("clip", "gone")}}
    ),
}


def steps_of(path, video="v_clip.mp4", fps=24):
    notes = read_steps(path, path.with_name(video), fps)
    return sorted(((note.step.action, note.step.start, note.step.end) for note in notes), key=lambda s: s[1])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_file_gives_the_same_timeline(tmp_path, kind):
    video, file = media.counting(tmp_path / "data" / "v_clip.mp4", 75, fps=1), KINDS[kind](tmp_path / "data")
    assert steps_of(file) == STEPS
    for path in (file, file.parent):
        (timeline,) = open_dataset(path, 24, settings_from().cache).timelines
        assert timeline.video == video and [(s.action, s.start, s.end) for s in timeline.segments] == EXPECTED


@pytest.mark.parametrize("kind", ["frames", "label studio"])
def test_a_rate_for_frame_numbers_is_never_guessed(tmp_path, kind, run):
    (tmp_path / "data").mkdir()
    KINDS[kind](tmp_path / "data")
    for command in (["train", "--out", tmp_path / "m"], ["evaluate"], ["graph", "draft"]):
        assert "frame numbers; give the" in run(*command, tmp_path / "data").stderr
    assert "take_cup" in run("graph", "draft", tmp_path / "data", "--fps", 24).stdout


def test_each_sheet_without_a_video_column_is_a_video(tmp_path):
    header = ["start", "end", "action"]
    workbook(tmp_path / "a.xlsx", one=[header, [0, 1, "stir"]], two=[header, [0, 2, "cut", None, "a remark"]])
    assert steps_of(tmp_path / "a.xlsx", "two.mp4") == [("cut", 0, 2)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda folder: elan(folder, tier("speech", ("hello", 0, 1))), "tiers 'default', 'speech'"),
        (lambda folder: elan(folder, tier("Actions", ("stir", 0, 9))), "a0: this annotation has no times"),
        (written("a.eaf", "<ANNOTATION_DOCUMENT>"), "not an ELAN file"),
        (written("a.xlsx", "start,end,action"), "cannot read the workbook"),
        (written("a.json", [TASK, TASK]), "task 7: v_clip.mp4 is labelled more than once"),
        (
            written("a.json", {"database": {"clip": {"annotations": [{"segment": [1, 2]}]}}}),
            "'label' is missing",
        ),
        (
            written(
                "a.json", '{"database": {"clip": {"annotations": [{"segment": [1, NaN], "label": "a"}]}}}'
            ),
            "nan",
        ),
        (written("a.json", {"images": []}), "names no video"),
        (written("a.csv", FRAMES.replace("1800", '"1,800"')), "'1,800' is not a frame number"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, make, words):
    with pytest.raises(DataError, match=words):
        steps_of(make(tmp_path))


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 9)), min_size=1, unique_by=lambda span: span[0]))
def test_where_steps_overlap_the_one_that_began_last_is_under_way(tmp_path_factory, spans):
    segments = [{"label": f"a{start}", "segment": [start, start + length]} for start, length in spans]
    file = written("a.json", {"database": {"clip": {"annotations": segments}}})(
        tmp_path_factory.mktemp("overlap")
    )
    steps = steps_of(file)
    for second in range(30):
        running = [start for start, length in spans if start <= second < start + length]
        assert [a for a, start, end in steps if start <= second < end] == [
            f"a{s}" for s in sorted(running)[-1:]
        ]
