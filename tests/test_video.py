import subprocess
from pathlib import Path

import av
import media
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import ffmpeg, number_of

import kgaa
from kgaa.video.sampling import all_frames, sample

ALL = list(range(90))
UNEVEN = [n for n in ALL if n < 30 or n % 7 == 5]
READABLE = {
    "copy.mkv": ("-c copy", ALL),
    "av1.mkv": ("-c:v libaom-av1 -cpu-used 8", ALL),
    "live.webm": ("-c:v libvpx -live 1", ALL),
    "late_start.ts": ("-c copy -output_ts_offset 25", ALL),
    "late_start.mkv": ("-c copy -output_ts_offset 25", ALL),
    "mpeg4.avi": ("-c:v mpeg4 -bf 2 -q:v 2", ALL),
    "decoding_order.avi": ("-c:v libx264 -bf 3", ALL),
    "bare.h264": ("-c copy", ALL),
    "program.mpg": ("-c:v mpeg2video -bf 2 -q:v 2", ALL),
    "flash.flv": ("-c copy", ALL),
    "windows.wmv": ("-q:v 2", ALL),
    "ten_bit.mov": ("-c:v prores_ks", ALL),
    "uneven.mp4": ("-vf select='lt(n,30)+eq(mod(n,7),5)' -fps_mode vfr", UNEVEN),
    "long_sound.mkv": ("-f lavfi -i sine=d=6 -c:v copy", ALL),
    "a: b%d 'ü'.MP4": ("-c copy", ALL),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return media.write_video(tmp_path_factory.mktemp("base") / "base.mp4", map(media.numbered, ALL))


def derive(base, folder, name, options):
    ffmpeg("-i", base, *options.split(), f"file:{folder / name}")
    return folder / name


def read(path, **options):
    return [(seconds, number_of(rgb)) for seconds, rgb in kgaa.read_frames(path, **options)]


@pytest.mark.parametrize("name", READABLE)
def test_frames_come_in_order_at_their_times(base, tmp_path, name):
    options, numbers = READABLE[name]
    times, shown = zip(*read(derive(base, tmp_path, name, options)), strict=True)
    assert list(shown) == numbers
    assert times == pytest.approx([n / 30 for n in numbers], abs=0.001)


@pytest.mark.parametrize("name", READABLE)
def test_decord_agrees_or_refuses(base, tmp_path, name):
    pytest.importorskip("decord")
    path = derive(base, tmp_path, name, READABLE[name][0])
    try:
        assert read(path, fps=4, decoder="decord") == read(path, fps=4)
    except kgaa.VideoError as error:
        assert name in str(error) and "--decoder pyav" in str(error)
        assert name not in ("copy.mkv", "uneven.mp4", "ten_bit.mov")


def test_a_trimmed_file_starts_at_its_cut_and_decord_refuses_it(base, tmp_path):
    ffmpeg("-ss", 1.5, "-i", base, "-c", "copy", tmp_path / "trimmed.mp4")
    assert read(tmp_path / "trimmed.mp4", fps=2) == [(0, 45), (0.5, 60), (1, 75)]
    with pytest.raises(kgaa.VideoError, match=r"trimmed\.mp4: decord would misread"):
        read(tmp_path / "trimmed.mp4", decoder="decord")


def test_leaving_unwanted_frames_undecoded_changes_no_pixel(base):
    every, some = (dict(all_frames(base, "pyav", times)) for times in (None, np.arange(7) * 0.4))
    assert 7 < len(some) < len(every)
    assert all(np.array_equal(picture(None), every[seconds](None)) for seconds, picture in some.items())


@given(st.lists(st.integers(0, 2999), min_size=1, max_size=8).map(sorted))
def test_a_sample_is_the_frame_on_screen(base, milliseconds):
    shown = [
        number_of(each(None)) for each in sample(base, [ms / 1000 + 1e-5 for ms in milliseconds], "pyav")
    ]
    assert shown == [min((ms + 1) * 30 // 1000, 89) for ms in milliseconds]


def test_sampling_holds_a_frame_through_a_gap(base, tmp_path):
    path = derive(base, tmp_path, "uneven.mp4", READABLE["uneven.mp4"][0])
    assert read(path, fps=3)[:6] == [(n / 3, shown) for n, shown in enumerate([0, 10, 20, 29, 40, 47])]


def test_empty_packets_repeat_the_picture(tmp_path):
    still = media.write_video(tmp_path / "still.mp4", [media.numbered(0)] * 30 + [media.numbered(5)] * 30)
    assert read(derive(still, tmp_path, "still.ogv", "-q:v 9"), fps=2) == [(0, 0), (0.5, 0), (1, 5), (1.5, 5)]


def turned(base, folder, degrees):
    try:
        ffmpeg("-display_rotation", degrees, "-i", base, "-c", "copy", folder / "turned.mp4")
    except subprocess.CalledProcessError:  # before ffmpeg 6
        derive(base, folder, "turned.mp4", f"-c copy -metadata:s:v rotate={degrees}")
    return folder / "turned.mp4"


def assert_shown_as_ffmpeg_shows(path, decoder, shape):
    if decoder == "decord":
        pytest.importorskip("decord")
    _, rgb = next(kgaa.read_frames(path, decoder=decoder))
    raw = ffmpeg(
        "-i", path, "-frames:v", 1, "-vf", "scale=iw*sar:ih", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    )
    assert rgb.shape == shape
    assert np.abs(rgb.astype(int) - np.frombuffer(raw, np.uint8).reshape(shape)).mean() < 2


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_pictures_are_upright(base, tmp_path, degrees, decoder):
    shape = (96, 160, 3) if degrees == 180 else (160, 96, 3)
    assert_shown_as_ffmpeg_shows(turned(base, tmp_path, degrees), decoder, shape)


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize(
    ("options", "width"),
    [
        ("-vf setsar=3/2", 240),
        ("-vf scale=out_color_matrix=bt709 -colorspace bt709", 160),
        ("-vf scale=out_range=full -color_range pc", 160),
    ],
)
def test_pixel_shape_and_colour_follow_the_file(base, tmp_path, options, width, decoder):
    assert_shown_as_ffmpeg_shows(derive(base, tmp_path, "tagged.mp4", options), decoder, (96, width, 3))


@pytest.mark.parametrize(
    ("name", "options"),
    [("cut.mp4", "-c copy -movflags +faststart"), ("cut.mkv", "-c copy"), ("cut.avi", "-c:v mjpeg")],
)
def test_a_cut_off_file_is_an_error_after_its_good_frames(base, tmp_path, name, options):
    path = derive(base, tmp_path, name, options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    frames = kgaa.read_frames(path)
    assert number_of(next(frames)[1]) == 0
    with pytest.raises(kgaa.VideoError, match=name):
        list(frames)


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_damage_that_the_decoder_can_conceal_is_still_an_error(base, tmp_path, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    with av.open(str(base)) as file:
        keyframe = [packet for packet in file.demux() if packet.is_keyframe][1]
    data = bytearray(base.read_bytes())
    data[keyframe.pos + 20 : keyframe.pos + keyframe.size] = bytes(keyframe.size - 20)
    (tmp_path / "hole.mp4").write_bytes(data)
    with pytest.raises(kgaa.VideoError, match=r"hole\.mp4"):
        read(tmp_path / "hole.mp4", decoder=decoder)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "no such file"),
        (Path.touch, "empty"),
        (Path.mkdir, "not a file"),
        (lambda path: path.write_text("not a video\n" * 50), "not a video"),
        (lambda path: ffmpeg("-f", "lavfi", "-i", "sine=d=1", path), "no video stream"),
    ],
)
def test_what_is_not_a_video_is_named_with_the_cause(tmp_path, make, words):
    make(tmp_path / "bad.mp4")
    with pytest.raises(kgaa.VideoError, match=rf"bad\.mp4: .*{words}"):
        read(tmp_path / "bad.mp4")


def test_a_playlist_opens_no_address(tmp_path, server):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{server.url}/a.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(kgaa.VideoError):
        read(tmp_path / "list.m3u8")
    assert server.requests == []
