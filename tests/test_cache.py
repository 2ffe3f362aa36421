import os
import shutil
import threading

import media
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.pipeline.objects import ObjectStage
from kgaa.pipeline.prefetch import ahead
from kgaa.pipeline.rows import Rows
from kgaa.pipeline.schedules import Schedule
from kgaa.runtime.targets import Target
from kgaa.settings import settings_from
from kgaa.storage import cache as cache_module
from kgaa.storage.hdf5 import read_arrays, write_arrays


def computed(stage, *arguments, **options):
    return [outcome.computed for outcome in stage(*arguments, **options)]


def test_only_what_is_missing_is_computed(cache, clip):
    assert computed(kgaa.extract_all, clip, until=3) == [2]
    assert computed(kgaa.extract_all, clip, until=3) == [0]
    assert computed(kgaa.extract_all, clip) == [2]
    assert computed(kgaa.extract_all, clip, until=4.5) == [1]
    assert computed(kgaa.detect_all, clip, until=2) == [2]
    assert computed(kgaa.detect_all, clip) == [3]
    assert computed(kgaa.detect_all, clip, threshold=0.99) == [0]


def test_a_video_is_known_by_its_content(cache, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_SECONDS", 0)
    before = kgaa.extract_features(clip)
    assert computed(kgaa.extract_all, shutil.copy(clip, tmp_path / "renamed.mp4")) == [0]

    # Another video, with the first one's name, size and modification time.
    other, stat = media.counting(tmp_path / "other.mp4", 3, first=40), clip.stat()
    padding = stat.st_size - other.stat().st_size
    clip.write_bytes(other.read_bytes() + padding.to_bytes(4) + b"free" + bytes(padding - 8))
    os.utime(clip, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert clip.stat().st_size == stat.st_size
    assert np.array_equal(kgaa.extract_features(clip).values, kgaa.extract_features(other).values)
    assert not np.array_equal(kgaa.extract_features(clip).values[0], before.values[0])


def test_a_warm_run_does_not_read_the_video(cache, clip, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_SECONDS", 0)
    first = kgaa.extract_features(clip)
    monkeypatch.setattr(cache_module, "file_digest", None)
    monkeypatch.setattr("av.open", None)
    assert np.array_equal(kgaa.extract_features(clip).values, first.values)


def test_a_changed_setting_or_model_is_computed_afresh(cache, clip, shared, tmp_path):
    assert computed(kgaa.extract_all, clip, until=1) == [1]
    assert computed(kgaa.extract_all, clip, until=1, rate=1) == [1]
    detector = shutil.copytree(shared / "detr", tmp_path / "detr")
    assert list(kgaa.detect_objects(clip, detector=detector).confirmed) == ["cup"]
    assert list(kgaa.detect_objects(clip, detector=tiny.detr(detector, "Wine Glass")).confirmed) == ["glass"]
    (tmp_path / "graph.yaml").write_text("objects:\n  chalice: {aliases: [wine glass]}\n")
    assert list(kgaa.detect_objects(clip, detector=detector, graph=tmp_path / "graph.yaml").confirmed) == [
        "chalice"
    ]
    pytest.importorskip("decord")
    assert computed(kgaa.extract_all, clip, until=1, decoder="decord") == [1]


def test_a_damaged_block_counts_as_missing(cache, clip):
    whole = kgaa.extract_features(clip)
    (block,) = (cache / "features").glob("*/*/*.h5")
    assert block.name == "000000.h5"
    block.write_bytes(block.read_bytes()[:-100])
    (outcome,) = kgaa.extract_all(clip)
    assert outcome.computed == 3 and np.array_equal(outcome.value.values, whole.values)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit_never_changes_what_is_read(tmp_path_factory, place, bit):
    path, values = tmp_path_factory.mktemp("flip") / "a.h5", np.arange(1.0, 200)
    write_arrays(path, {"values": values}, {"labels": ["cup"]})

    def is_read_whole():
        stored = read_arrays(path)
        assert stored is None or (
            np.array_equal(stored[0]["values"], values) and stored[1] == {"labels": ["cup"]}
        )
        return stored is not None

    assert is_read_whole()
    whole = path.read_bytes()
    for at, checked in (
        (int(place * len(whole)), False),
        (whole.index(values.tobytes()) + int(place * 199 * 8), True),
    ):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
        assert not (is_read_whole() and checked)


@pytest.fixture(scope="module")
def any_video(tmp_path_factory):
    return media.counting(tmp_path_factory.mktemp("video") / "a.mp4", 1)


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=6))
def test_any_run_of_requests_computes_each_row_once(any_video, tmp_path_factory, untils):
    settings, schedule, done = (
        settings_from(cache=tmp_path_factory.mktemp("cache")),
        np.arange(10, 1001, 10),
        [],
    )

    def compute(path, times, target):
        for time in times.tolist():
            done.append(time)
            yield {"twice": np.array([2 * time])}, ["a"]

    for until in untils:
        wanted = np.append(schedule[schedule < until], until)
        rows = Rows("features", settings.video(any_video), {}, settings, Target("cpu", "fp32"))
        columns, labels, _ = rows.get(schedule, wanted, compute)
        assert columns["twice"][:, 0].tolist() == (2 * wanted).tolist() and labels == ["a"]
    assert len(done) == len(set(done))


def test_blocks_without_the_frames_at_2_and_4_seconds_serve_whole(cache, tmp_path):
    long = media.counting(tmp_path / "long.mp4", 130, fps=1)
    stage = ObjectStage(settings := settings_from(), kgaa.load_graph(), schedule=Schedule((0, 1, 3, 6)))
    assert len(stage(settings.video(long)).inspected) == stage.computed == 34
    blocks = {path: path.read_bytes() for path in cache.glob("objects/*/*/*.h5")}
    assert computed(kgaa.detect_all, long) == [2] and computed(kgaa.detect_all, long) == [0]
    assert len(blocks) == 2 and blocks == {path: path.read_bytes() for path in blocks}


def test_a_damaged_video_is_never_whole_but_serves_what_precedes_the_damage(cache, clip, tmp_path):
    cut = tmp_path / "cut.mkv"
    media.ffmpeg("-i", clip, "-c", "copy", cut)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    assert np.array_equal(
        kgaa.extract_features(cut, until=1).values, kgaa.extract_features(clip, until=1).values
    )
    for _ in range(2):
        with pytest.raises(kgaa.VideoError, match=r"cut\.mkv: .*cut off"):
            kgaa.extract_features(cut)


def test_a_video_that_changes_while_it_is_read_is_not_cached(cache, clip):
    with pytest.raises(kgaa.VideoError, match="changed while"):
        kgaa.extract_features(clip, progress=lambda *_: os.utime(clip, (1, 1)))
    assert not list(cache.glob("features/*/*/*.h5"))


def test_decoding_stays_a_bounded_way_ahead_and_stops_with_its_reader():
    made, closed = [], threading.Event()

    def source():
        try:
            for number in range(1000):
                made.append(number)
                yield number
        finally:
            closed.set()

    reader = ahead(source(), 4)
    assert [next(reader), next(reader)] == [0, 1]
    reader.close()
    assert closed.is_set() and len(made) <= 8


def test_prune_removes_only_what_cannot_be_used(cache, clip, tmp_path, run):
    (cache / "models").unlink()  # the converted networks are shared with other tests
    deleted = media.counting(clip.parent / "deleted.mp4", 1, first=100)
    overwritten = media.counting(clip.parent / "overwritten.mp4", 1, first=200)
    unplugged = media.counting(tmp_path / "drive" / "far.mp4", 1, first=300)
    copy = shutil.copy(clip, clip.parent / "copy.mp4")
    assert computed(kgaa.extract_all, [clip, copy, deleted, overwritten, unplugged], until=1) == [
        1,
        0,
        1,
        1,
        1,
    ]
    for path in (deleted, copy):
        path.unlink()
    shutil.rmtree(unplugged.parent)
    kgaa.extract_features(media.counting(overwritten, 1, first=400))
    mine = cache / "features" / "mine.h5"
    mine.write_text("the user's own file")

    def videos():
        return sum(usage.videos for usage in kgaa.cache_info())

    assert "Would remove" in run("cache", "prune", "--dry-run").stdout and videos() == 5
    assert "Removed" in run("cache", "prune").stdout and videos() == 3
    assert "tiny, 0.46875 rows/s" in run("cache", "info").stdout
    assert computed(kgaa.extract_all, [clip, overwritten], until=1) == [0, 0]
    assert kgaa.prune_cache(older_than=1) == []
    kgaa.prune_cache(older_than=0)
    assert videos() == 0
    kgaa.prune_cache(everything=True)
    assert [path for path in cache.rglob("*") if path.is_file()] == [mine]
