"""``kgaa watch`` and ``Forecaster.stream``. Every stream here comes from a loopback server."""

import base64
import io
import json
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import av
import media
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.apps.live.sampler import FrameSampler
from kgaa.errors import OptionError, VideoError
from kgaa.pipeline.backbones.i3d import WINDOW, TrailingWindows
from kgaa.pipeline.backbones.inception import CentredWindows
from kgaa.pipeline.backbones.windows import WholeFrames
from kgaa.pipeline.features import FeatureStage
from kgaa.pipeline.schedules import Schedule
from kgaa.video.feeds import Feed, safe_name

PASSWORD = "hunter2"


def offline(forecast):
    return {key: value for key, value in forecast.items() if key not in ("age", "starts_in")}


def test_a_file_gives_the_forecasts_of_anticipate_and_encodes_each_window_once(
    cache, tmp_path, run, monkeypatch
):
    clip, encoded, encode = media.counting(tmp_path / "a.mp4", 7), [], FeatureStage.encode
    with monkeypatch.context() as counting:
        counting.setattr(FeatureStage, "encode", lambda *a: (encoded.append(1) or row for row in encode(*a)))
        lines = list(map(json.loads, run("watch", clip, "--json", "--objects", "milk").stdout.splitlines()))
    assert [line["observed"] for line in lines] == pytest.approx([WINDOW, 2 * WINDOW, 3 * WINDOW, 7])
    assert len(encoded) == 4 and not list(cache.glob("[fco]*/**/*.h5"))
    for line in lines:
        assert offline(line) == kgaa.load().anticipate(clip, until=line["observed"], objects="milk").to_dict()
        waits = [max(step["start"] - line["observed"] - line["age"], 0) for step in line["steps"]]
        assert line["starts_in"] == pytest.approx(waits, abs=0.001) and line["objects"] == ["milk", "cup"]
    text = run("watch", clip).stdout.splitlines()
    assert len(text) == 4 and text[0].startswith("0:02.1  ") and " next " in text[0] and " left " in text[0]


@given(
    st.lists(st.sampled_from([1 / 30, 0.04, 0.1, 0.5, 3]), min_size=1, max_size=90),
    st.sampled_from(
        [
            TrailingWindows(),
            TrailingWindows(5),
            TrailingWindows(0.2),
            CentredWindows(5, 15),
            CentredWindows(0.7, 29.97),
            WholeFrames(2),
        ]
    ),
)
def test_the_sampler_takes_the_frames_that_the_stages_take(gaps, windows):
    """Frames are their own numbers here."""
    *times, end = np.round(np.cumsum([0, *gaps]), 6).tolist()
    windows = type("Plain", (type(windows),), {"prepare": lambda _, picture: picture})(**vars(windows))
    inspected, kept, moments = {}, [], []
    sampler = FrameSampler(windows, Schedule(), inspected.__setitem__, False, end)
    for number, seconds in enumerate([*times, end + 1]):
        moments += sampler.add(seconds, number, 0)

    def shown(seconds):
        return (np.searchsorted(times, seconds + 0.001, "right") - 1).tolist()

    for moment in moments:
        rows = [[moment.frames[time] for time in row] for row in moment.times.tolist()]
        assert kept + rows == shown(
            windows.times(windows.keys(windows.ends(moment.until), moment.until)) / 1e6
        )
        kept += rows[: moment.final.sum()]
    assert moments[-1].until == end and inspected == dict(
        zip(Schedule().before(end), shown(Schedule().before(end)), strict=True)
    )


def test_pushed_frames_may_share_a_buffer_and_reset_starts_afresh(cache):
    buffer = media.numbered(0)

    def forecasts(stream, origin, shared):
        for number in range(45):
            buffer[:] = media.numbered(37 * number)
            if forecast := stream.push(buffer if shared else buffer.copy(), origin + number / 10):
                yield offline(forecast.to_dict())

    with kgaa.load().stream(live=False, horizon=30) as stream:
        first = list(forecasts(stream, 0, shared=False))
        with pytest.raises(OptionError, match="in order"):
            stream.push(buffer, 1)
        with pytest.raises(OptionError, match="float64"):
            stream.push(buffer / 255, 5)
        stream.reset()
        assert list(forecasts(stream, 1024, shared=True)) == first
    assert [each["observed"] for each in first] == pytest.approx([WINDOW, 2 * WINDOW]) and first[1]["steps"]


def test_a_window_is_encoded_once_and_before_it_closes(cache, monkeypatch):
    events, encode = [], FeatureStage.encode
    monkeypatch.setattr(FeatureStage, "encode", lambda *a: events.append(("encoded", number)) or encode(*a))
    with kgaa.load().stream(live=False) as stream:
        for number in range(25):
            if stream.push(media.numbered(number), number / 10):
                events.append(("forecast", number))
    assert events == [("encoded", 19), ("forecast", 22)]


def test_live_detection_comes_when_it_is_ready_and_a_gap_is_not_made_up_for(cache, clip):
    kgaa.load().anticipate(clip)
    with kgaa.load().stream() as stream:
        stream.push(media.numbered(5), 0)
        early = stream.push(media.numbered(5), 2.2)
        assert early.reason and not early.objects  # the detector's process has hardly started
        for seconds in range(1000, 11_000, 100):
            if (forecast := stream.push(media.numbered(5), seconds)).objects:
                break
            time.sleep(0.2)
        assert forecast.objects == ("cup",) and seconds - WINDOW <= forecast.observed <= seconds + 0.001
    with pytest.raises(kgaa.KgaaError, match="closed"):
        stream.push(media.numbered(5), 20_000)


def test_a_cut_off_file_gives_its_forecasts_and_then_fails(cache, tmp_path, run):
    media.ffmpeg("-i", media.counting(tmp_path / "a.mp4", 9), "-c", "copy", tmp_path / "a.mkv")
    content = (tmp_path / "a.mkv").read_bytes()
    (tmp_path / "a.mkv").write_bytes(content[: len(content) * 2 // 3])
    result = run("watch", tmp_path / "a.mkv")
    assert result.exit_code == 1 and "cut off" in result.stderr and result.stdout.startswith("0:02.1")


def encoded(seconds, container="mpegts", codec="libx264"):
    content = io.BytesIO()
    with av.open(content, "w", container) as file:
        stream = file.add_stream(codec, rate=10, width=160, height=96, options={"g": "10", "bf": "0"})
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(10 * seconds):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(media.numbered(number), format="rgb24")))
        file.mux(stream.encode())
    return content.getvalue()


class Camera(BaseHTTPRequestHandler):
    """Each connection gets the next of ``scenes``, and then silence. After those it is refused."""

    def do_GET(self):
        allowed = (
            self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
        )
        self.send_response(200 if allowed and self.server.scenes else 503 if allowed else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.end_headers()
        if allowed and self.server.scenes:
            self.wfile.write(self.server.scenes.pop(0))
            self.server.over.wait(self.server.silence)

    def log_message(self, *args):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.scenes, server.over, server.silence = [], threading.Event(), 60
        server.url = f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/live?key={PASSWORD}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def test_a_stalled_stream_is_opened_again_and_its_password_is_never_shown(cache, clip, camera, run):
    kgaa.load().anticipate(clip)
    camera.scenes = [encoded(4), encoded(6)]
    result = run("watch", camera.url, "--json", "--objects", "cup", "--timeout", 1, "--patience", 3)
    observed = [json.loads(line)["observed"] for line in result.stdout.splitlines()]
    assert observed == sorted(set(observed)) and observed[-1] > 8 and not camera.scenes
    assert result.stderr.count("no picture came for 1 s, so it is being opened again") == 2
    assert result.exit_code == 1 and f"http://127.0.0.1:{camera.server_port}: gave up" in result.stderr
    assert PASSWORD not in result.output


def test_windows_that_close_during_a_forecast_are_dropped(cache, clip, camera):
    kgaa.load().anticipate(clip)
    camera.scenes, camera.silence, observed = [encoded(100)], 0, []
    with pytest.raises(VideoError, match="gave up"):
        for forecast in kgaa.load().watch(camera.url, objects="cup", patience=0):
            observed.append(forecast.observed)
            time.sleep(0.5)
    assert len(observed) < 20 and observed[-1] == pytest.approx(46 * WINDOW)


def test_a_reader_that_falls_behind_skips_to_a_key_frame_and_catches_up(camera):
    camera.scenes, seen = [encoded(100)], []
    for frame in islice(Feed(camera.url, 5, 0).frames(), 200):
        seen.append((media.number_of(frame.picture(None)), frame.seconds))
        time.sleep(2 * (len(seen) == 1))
    numbers, seconds = np.transpose(seen)
    assert (
        numbers[-1] > 205 and (np.diff(numbers)[-50:] == 1).all() and seconds == pytest.approx(numbers / 10)
    )


def test_a_stream_without_timestamps_follows_the_clock(camera):
    camera.scenes, start = [encoded(100, "mpjpeg", "mjpeg")], time.monotonic()
    *_, last = islice(Feed(camera.url, 5, 0).frames(), 900)
    assert last.seconds <= time.monotonic() - start and media.number_of(last.picture(None)) == 899


def test_a_file_on_a_server_is_played_once(server, tmp_path):
    content = media.counting(tmp_path / "a.mkv", 0.5).read_bytes()
    server.files["/a.mkv"] = content, len(content)
    frames = list(Feed(f"{server.url}/a.mkv", 5, 60).frames())
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4], abs=0.01)


def test_no_failure_quotes_a_password(cache, camera, run, tmp_path):
    wrong = camera.url.replace("me:", "you:")
    with pytest.raises(VideoError, match="401") as failure:
        next(Feed(wrong, 2, 0).frames())
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))
    bare = f"me:{PASSWORD}@127.0.0.1/live"
    for arguments in (
        ("watch", wrong),
        ("watch", bare),
        ("watch", "a", wrong),
        ("anticipate", wrong.split("?")[0]),
    ):
        result = run(*arguments)
        assert result.exit_code and PASSWORD not in result.output


@given(
    st.text("ab@:/?#&= %", min_size=1, max_size=6), st.sampled_from(["u:{}@cam/x", "cam/x?p={}", "cam/p={}"])
)
def test_an_address_is_named_without_its_secrets(secret, form):
    assert safe_name("rtsp://" + form.format(f"Z{secret}Z")) in ("rtsp://cam", "the stream")


def test_with_nothing_in_view_each_line_says_why(cache, clip, tmp_path):
    model = kgaa.load(detector=tiny.detr(tmp_path / "blind", "person"))
    assert [bool(forecast.reason) for forecast in model.watch(clip)] == [True] * 3
