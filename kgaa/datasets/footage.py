"""The features and objects that go with timelines, checked against their labels."""

from collections.abc import Sequence

from kgaa.datasets.dataset import Timeline, check_length, each_checked
from kgaa.errors import DataError
from kgaa.pipeline.feature_files import rows_until
from kgaa.pipeline.sources import Sources
from kgaa.types import Detections, Features


class Footage:
    def __init__(self, sources: Sources, fps: float) -> None:
        self.sources, self._fps = sources, fps

    def check(self, timelines: Sequence[Timeline], objects: bool) -> None:
        """Find what is missing or of the wrong length, before any long work."""
        files = any(timeline.features for timeline in timelines)

        def check_one(timeline: Timeline) -> None:
            if files and timeline.features is None:
                raise DataError(f"{timeline.file}: there is no features/{timeline.name}.npy; add it")
            if (objects or not files) and timeline.video is None:
                raise DataError(
                    f"{timeline.file}: {timeline.name} has no video; add it, or use --input labels"
                )
            if timeline.features:
                seconds = float(self.features(timeline).times[-1])
                recipe = self.sources.recipes["features"]
                # kgaa's last row ends with the video, sooner than its place in the file says.
                sooner = (
                    min(max(seconds - timeline.duration, 0), 1 / (recipe.rate or 1)) if recipe.window else 0
                )
                check_length(
                    timeline.duration, seconds - sooner, str(timeline.features), timeline.file, self._fps
                )
            if timeline.video and (objects or not files):
                seconds = self.sources.settings.video(timeline.video).duration
                check_length(timeline.duration, seconds, str(timeline.video), timeline.file, self._fps)

        each_checked(check_one, timelines)

    def features(self, timeline: Timeline, until: float | None = None) -> Features:
        if timeline.features is None:
            assert timeline.video is not None
            return self.sources.features(timeline.video, until)
        whole = self.sources.feature_file(timeline.features, self._fps, round(timeline.duration * self._fps))
        return whole if until is None else rows_until(whole, until, timeline.features)

    def detections(self, timeline: Timeline, until: float | None = None) -> Detections:
        assert timeline.video is not None
        return self.sources.detections(timeline.video, until)
