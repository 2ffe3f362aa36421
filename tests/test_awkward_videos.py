"""Files from phones, cameras and screen recorders, against ffmpeg's own picture."""

import os
import struct
import subprocess

import media
import numpy as np
import pytest
from conftest import DATA
from media import ffmpeg

import kgaa
from kgaa.storage.hdf5 import read_arrays

SCRIPT = DATA.parent / "tools" / "awkward_videos.sh"
ALL = list(range(150))
SHOWN = {
    **dict.fromkeys(["base.mp4", "av1.mp4", "no_duration.webm", "offset.ts", "bframes.avi"], ALL),
    **dict.fromkeys(["shuffled_timestamps.avi", "no_timestamps.h264", "hlg_10bit.mov"], ALL),
    **dict.fromkeys(["wide_pixels.mp4", "rotated.mp4", "drop_frame.mov"], ALL),
    "variable_rate.mp4": [n for n in ALL if n < 60 or n % 5 == 0],
    "trimmed.mp4": ALL[45:],
    "three_frames.mp4": ALL[:3],
}
DECORD_REFUSES = {
    *("av1.mp4", "no_duration.webm", "offset.ts", "bframes.avi", "shuffled_timestamps.avi"),
    *("no_timestamps.h264", "hlg_10bit.mov", "trimmed.mp4"),
}
REFUSED = {
    "truncated.mp4": "cut off",
    "no_index.mp4": "damaged",
    "audio_only.mp4": "no video",
    "empty.mp4": "empty",
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    if not SCRIPT.exists():
        pytest.skip(f"needs {SCRIPT}")
    ffmpeg("-version")
    folder = tmp_path_factory.mktemp("awkward")
    subprocess.run(["bash", SCRIPT, folder], check=True)
    assert {path.name for path in folder.iterdir()} == {*SHOWN, *REFUSED}
    return folder


def pictures(path, **options):
    return np.stack([rgb for _, rgb in kgaa.read_frames(path, **options)])


def difference_from_ffmpeg(path, ours, filters="scale=iw*sar:ih"):
    raw = ffmpeg(
        "-i", path, "-fps_mode", "passthrough", "-vf", filters, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    )
    return (
        np.abs(ours.astype(int) - np.frombuffer(raw, np.uint8).reshape(ours.shape)).mean(axis=(1, 2, 3)).max()
    )


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("name", SHOWN)
def test_each_awkward_video_gives_its_frames_at_their_times(awkward, name, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    if decoder == "decord" and name in DECORD_REFUSES:
        with pytest.raises(kgaa.VideoError, match="use --decoder pyav"):
            pictures(awkward / name, decoder=decoder)
        return
    times, shown = zip(*kgaa.read_frames(awkward / name, decoder=decoder), strict=True)
    rate = 30000 / 1001 if name == "drop_frame.mov" else 30
    assert times == pytest.approx([(n - SHOWN[name][0]) / rate for n in SHOWN[name]], abs=0.001)
    assert shown[0].shape[:2] == {"wide_pixels.mp4": (64, 256), "rotated.mp4": (128, 64)}.get(name, (64, 128))
    upright = np.rot90(shown, -1, (1, 2)) if name == "rotated.mp4" else np.stack(shown)
    bars = upright[:, 32, (np.arange(8) * 2 + 1) * upright.shape[2] // 16, 1] > 128
    assert (bars @ (1 << np.arange(8))).tolist() == SHOWN[name]
    assert difference_from_ffmpeg(awkward / name, np.stack(shown)) < 3


@pytest.mark.parametrize("name", REFUSED)
def test_each_broken_video_is_named_and_never_cached(awkward, cache, name):
    with pytest.raises(kgaa.VideoError, match=f"{name}: .*{REFUSED[name]}"):
        kgaa.extract_features(awkward / name)
    assert not list(cache.glob("features/*/*/*.h5"))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return media.counting(tmp_path_factory.mktemp("base") / "base.mp4", 1, first=613)


def with_matrix(base, path, a, b, c, d):
    """A copy with this display matrix in its track header."""
    data = bytearray(base.read_bytes())
    at = data.rindex(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", *(round(65536 * value) for value in (a, b, 0, c, d)))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    "matrix",
    [
        *((x, 0, 0, y) for x in (1, -1) for y in (1, -1)),
        *((0, x, y, 0) for x in (1, -1) for y in (1, -1)),
        (0.866, 0.5, -0.5, 0.866),
    ],
)
def test_every_rotation_and_flip_is_as_ffmpeg_shows_it(base, tmp_path, matrix):
    path = with_matrix(base, tmp_path / "turned.mp4", *matrix)
    assert difference_from_ffmpeg(path, pictures(path), "null") < 4


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_looks_as_its_sdr_source_does(base, tmp_path, transfer):
    if b"zscale" not in ffmpeg("-filters"):
        pytest.skip("needs an ffmpeg with zscale")
    source = "setparams=colorspace=smpte170m:color_primaries=bt709:color_trc=bt709:range=tv"
    filters = f"{source},zscale=t={transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le"
    ffmpeg("-i", base, "-vf", filters, "-c:v", "ffv1", tmp_path / "hdr.mkv")
    ours = pictures(tmp_path / "hdr.mkv")
    assert difference_from_ffmpeg(base, ours) < 8 and difference_from_ffmpeg(tmp_path / "hdr.mkv", ours) > 12


def test_interlaced_frames_show_one_moment_and_are_cached_apart(cache, tmp_path):
    fields = media.write_video(tmp_path / "fields.mp4", [media.numbered(n % 2 * 1023) for n in range(20)], 50)
    path = tmp_path / "camcorder.mts"
    ffmpeg("-i", fields, "-vf", "interlace=lowpass=0", "-flags", "+ildct+ilme", "-crf", 5, path)
    assert pictures(path)[:, :56].max() < 30
    kgaa.detect_objects(path)
    assert read_arrays(next(cache.glob("objects/*/*/*.h5")))[1]["treatment"] == "interlaced"


def test_a_size_that_changes_mid_stream_is_stretched_to_the_first(base, tmp_path):
    parts = [
        ffmpeg("-i", base, "-s", size, "-bf", 0, "-f", "h264", "-") for size in ("160x96", "320x192", "80x48")
    ]
    (tmp_path / "call.h264").write_bytes(b"".join(parts))
    ours = pictures(tmp_path / "call.h264")
    assert ours.shape == (30, 96, 160, 3) and list(map(media.number_of, ours)) == list(range(613, 623)) * 3


@pytest.mark.parametrize("name", ["several.mkv", "several.mp4"])
def test_the_main_stream_is_chosen_over_cover_art_and_a_preview(base, tmp_path, name):
    ffmpeg("-f", "lavfi", "-i", "color=red:s=640x480", "-frames:v", 1, tmp_path / "cover.png")
    inputs = ["-f", "lavfi", "-i", "testsrc=s=64x48:d=1:r=30", "-i", base]
    cover = ["-i", tmp_path / "cover.png", "-map", 2, "-c:v:2", "png", "-disposition:v:2", "attached_pic"]
    options = ["-map", 0, "-map", 1, "-disposition:v:0", "default", "-disposition:v:1", "default"]
    ffmpeg(*inputs, *(cover[:2] + options + cover[2:] if name.endswith("mp4") else options), tmp_path / name)
    assert list(map(media.number_of, pictures(tmp_path / name))) == list(range(613, 623))


def test_a_name_that_is_not_utf8_is_read_and_exported(cache, base, tmp_path, run):
    (tmp_path / "old").mkdir()
    try:
        (tmp_path / "old" / os.fsdecode(b"-caf\xe9 $1 [a].MoV")).write_bytes(base.read_bytes())
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    assert run("extract-features", tmp_path / "old", "--export", tmp_path / "out").exit_code == 0
    assert len(list(tmp_path.glob("out/*.npy"))) == 1 and "1 frame" in run("detect-objects").stdout


def test_a_video_past_the_limit_is_refused(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=s=16x16:r=1/1000:d=180000", "-c:v", "mjpeg", tmp_path / "days.mkv")
    with pytest.raises(kgaa.VideoError, match="50 hours is over the limit"):
        pictures(tmp_path / "days.mkv")
