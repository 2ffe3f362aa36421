"""``kgaa watch``: feeds a stream from a file, which drops nothing, or from a camera or an address."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from kgaa.apps.live.sampler import Moment
from kgaa.apps.live.stream import Stream
from kgaa.errors import VideoError, check_range
from kgaa.models.model import Model
from kgaa.pipeline.clips import LiveClip, feature_file, played
from kgaa.pipeline.forecast import Horizon, forecast
from kgaa.pipeline.rows import observed_until
from kgaa.pipeline.sources import Sources
from kgaa.settings import Settings
from kgaa.types import LiveForecast, Video
from kgaa.video.feeds import Feed, is_feed
from kgaa.video.sampling import all_frames


def watch(
    source: str, make_stream: Callable[[bool], Stream], settings: Settings, timeout: float, patience: float
) -> Generator[LiveForecast, None, None]:
    check_range("timeout", timeout, 3600)
    check_range("patience", min(patience, 1e9), least=0)
    if is_feed(source):
        return _follow(Feed(source, timeout, patience), make_stream(True))
    return _play(settings.video(Path(source)), settings.decoder, make_stream(False))


def watch_rows(
    path: Path, model: Model, sources: Sources, horizon: Horizon
) -> Generator[LiveForecast, None, None]:
    """A feature file, with a forecast at each row or at most twice a second."""
    features, clip = feature_file(path, model, sources), LiveClip(model, None)
    stride, count = max(1, int((features.recipe.rate or 1) / 2)), len(features.times)
    for until in played(clip, features, np.append(np.arange(stride, count, stride), count), path):
        yield LiveForecast(**vars(forecast(clip.observe(until), model, horizon)))


def _play(video: Video, decoder: str, stream: Stream) -> Generator[LiveForecast, None, None]:
    stream.reset(end=video.duration)
    with stream, closing(all_frames(video.path, decoder)) as frames:
        for number, (seconds, picture) in enumerate(frames):
            yield from map(stream.answer, stream.collect(seconds if number else 0, picture, time.monotonic()))
        end = observed_until(video, None)  # refuses a video that is cut off
        yield from map(stream.answer, stream.collect(end + 1, picture, time.monotonic()))


def _follow(feed: Feed, stream: Stream) -> Generator[LiveForecast, None, None]:
    """A thread keeps up with the frames. Of the windows that close during a forecast, the newest is next."""
    newest: deque[Moment] = deque(maxlen=1)
    ending: list[BaseException | None] = []
    news = threading.Event()

    def read() -> None:
        try:
            for frame in feed.frames():
                newest.extend(stream.collect(*frame))
                news.set()
            ending.append(None)
        except BaseException as error:
            ending.append(error)
        news.set()

    reader = threading.Thread(target=read, name="kgaa-feed", daemon=True)
    reader.start()
    try:
        while not ending or newest:
            if newest:
                yield stream.answer(newest.pop())
            elif news.wait(1):
                news.clear()
                if not newest:
                    stream.encode_ahead()
            elif feed.hangs:
                raise VideoError(f"{feed.name}: it has stopped sending pictures; check it and run again")
        if ending[0]:
            raise ending[0]
    finally:
        feed.stop()
        stream.close()
        reader.join(timeout=0.5)
