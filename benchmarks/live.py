"""The part ``live`` of speed.py: ``kgaa watch`` on a 30 fps 720p stream from a loopback server.

The server runs on the same cores. It notes when it sends each frame, so the delay is measured from outside.
"""

import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from workbench import Workbench, heading, row

FPS = 30


class Line(NamedTuple):
    forecast: dict[str, Any]
    delay: float
    megabytes: float


def watched(video: Path, seconds: int, speed: float) -> Iterator[Line]:
    """Loops the video for so many of its seconds, ``speed`` times as fast as it was filmed."""
    import av
    import psutil

    sent: list[float] = []

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            with av.open(video) as source, av.open(self.wfile, "w", "mpegts", {"flush_packets": "1"}) as out:
                stream, start = out.add_stream_from_template(source.streams.video[0]), time.monotonic()
                packets = [(bytes(each), each.is_keyframe) for each in source.demux(video=0) if each.size]
                for number, (content, key) in zip(range(FPS * seconds), cycle(packets)):
                    time.sleep(max(start + number / FPS / speed - time.monotonic(), 0))
                    packet = av.Packet(content)
                    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), key
                    packet.pts = packet.dts = number
                    sent.append(start + number / FPS / speed)
                    out.mux(packet)

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        command = [sys.executable, "-m", "kgaa", "watch", address, "--json", "--patience", "0"]
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            for line in process.stdout:
                now, forecast = time.monotonic(), json.loads(line)
                memory = sum(each.memory_info().rss for each in (process, *process.children()))
                yield Line(forecast, now - sent[round(forecast["observed"] * FPS)], memory / 2**20)


def live(bench: Workbench) -> None:
    video = bench.camera_video(120, 720)
    bench.command("anticipate", video, "--until", 5)
    heading(
        "Stream", "Forecasts", "With objects", "Median delay", "Longest delay", "Longest `age`", "Memory, MB"
    )
    for name, seconds, speed in ("2 minutes", 120, 1), ("An hour of frames, 8 times as fast", 3600, 8):
        lines = list(watched(video, seconds, speed))
        delays, age = [line.delay for line in lines], max(line.forecast["age"] for line in lines)
        tenth = max(len(lines) // 10, 1)
        memory = (
            statistics.median(line.megabytes for line in lines[at * tenth :][:tenth]) for at in (1, 5, 9)
        )
        row(
            name,
            f"{len(lines)} of {int(seconds * 3.75 / 8)}",
            sum(bool(line.forecast["objects"]) for line in lines),
            *(
                f"{seconds:.2f} s" if speed == 1 else ""
                for seconds in (statistics.median(delays), max(delays), age)
            ),
            ", ".join(f"{each:.0f}" for each in memory),
        )
