"""What ``kgaa.load`` gives: a model with the stages that it needs, and all that users ask of it."""

from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kgaa.apps.statements import Steps, stated_objects, stated_steps
from kgaa.errors import OptionError, check_range
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.knowledge.names import is_background
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.pipeline.clips import RecordedClip, open_clip
from kgaa.pipeline.feature_files import is_feature_file
from kgaa.pipeline.forecast import Horizon, forecast
from kgaa.pipeline.sources import Sources
from kgaa.results import Explanation, Ranking, Segmentation
from kgaa.settings import Settings
from kgaa.storage.checkpoint import load_checkpoint
from kgaa.storage.files import shipped
from kgaa.types import MAX_FPS, Forecast, LiveForecast, Segment, StrPath

if TYPE_CHECKING:
    from kgaa.apps.live.stream import Stream

Objects = str | Iterable[str] | None


class Forecaster:
    """Keep it to forecast many clips. It is made by ``kgaa.load``."""

    def __init__(
        self,
        model: StrPath | None,
        graph: GraphSource,
        every_frame: bool,
        threshold: float | None,
        settings: Settings,
    ) -> None:
        folder = Path(model) if model else shipped("starter")
        self.name, self.checkpoint = folder.resolve().name, load_checkpoint(folder)
        self.graph = self.checkpoint.graph if graph is None else load_graph(graph)
        self.model = Model(self.checkpoint, self.graph, self.name)
        self.sources = Sources.of(
            self.checkpoint, settings, self.graph, every_frame=every_frame, threshold=threshold
        )
        self._every_frame, self._cache = every_frame, settings.cache

    def anticipate(
        self,
        clip: StrPath,
        *,
        beta: float | None = None,
        alpha: float | None = None,
        horizon: float | None = None,
        until: float | None = None,
        objects: Objects = None,
        observed: Steps = None,
        fps: float | None = None,
    ) -> Forecast:
        """The steps that follow the clip's first ``until`` seconds (default: all of it).

        ``beta`` (default 0.5) is the share of the whole activity to forecast, and ``alpha`` the share that
        has been observed, if that is known. ``horizon`` asks in seconds instead. ``objects`` are known to
        be there, and ``observed`` is a steps file or a list of ``(action, start, end)``. ``fps`` is the rate
        of a steps file that counts frames. For a model that was trained on feature files, ``clip`` may be
        such a file.
        """
        ahead = Horizon(beta, alpha, horizon)
        _, observation = self._observe(Path(clip), until, objects, observed, fps)
        return forecast(observation, self.model, ahead, self._cache)

    def explain(
        self,
        clip: StrPath,
        *,
        truth: Steps = None,
        beta: float | None = None,
        alpha: float | None = None,
        horizon: float | None = None,
        until: float | None = None,
        objects: Objects = None,
        observed: Steps = None,
        fps: float | None = None,
    ) -> Explanation:
        """``anticipate``'s forecast with its reasons. ``truth`` is only set beside it."""
        from kgaa.apps.explain import explain, key_frames

        check_range("fps", fps, MAX_FPS)
        ahead, path = Horizon(beta, alpha, horizon), Path(clip)
        true_steps = self.model.labelled(stated_steps(truth, path, self.graph, fps, "truth"))
        recorded, observation = self._observe(path, until, objects, observed, fps)
        frames = key_frames(path, recorded, observation, self.sources.settings.decoder)
        answer = forecast(observation, self.model, ahead, self._cache)
        return explain(
            Explanation(path, answer, truth=true_steps, key_frames=frames), observation, self.model, ahead
        )

    def suggest(
        self,
        clip: StrPath,
        library: StrPath,
        *,
        surprise: bool = False,
        top: int = 10,
        until: float | None = None,
        objects: Objects = None,
        observed: Steps = None,
        fps: float | None = None,
    ) -> Ranking:
        """The ``top`` stretches of the videos in the folder ``library`` that best continue the clip.

        With ``surprise`` they are those that could follow, but are not what a viewer expects next.
        """
        from kgaa.apps.suggest import library_videos, rank

        check_range("top", top, least=1)
        self._check_sees("suggest")
        videos = library_videos(Path(library))
        self.sources.settings.video(Path(clip))  # a feature file has no frames to cut
        _, observation = self._observe(Path(clip), until, objects, observed, fps)
        return rank(Path(clip), observation, videos, self.model, self.sources, surprise, top)

    def segment(self, paths: StrPath | Iterable[StrPath]) -> Iterator[Segmentation]:
        """The steps of whole videos, from their past and their future. The work is done as you iterate.

        ``paths`` are files and folders. A video that cannot be read has an ``error``, and no steps.
        """
        from kgaa.apps.segment import segment

        return segment(self.inputs(paths), self.model, self.sources)

    def inputs(self, paths: StrPath | Iterable[StrPath]) -> list[Path]:
        """The files that ``segment`` would read."""
        from kgaa.apps.segment import files_in

        if not self.model.knows_actions:
            raise OptionError(
                f"{self.name} has not learnt what its steps look like; segment with a model of your videos"
            )
        return files_in(paths, self.sources)

    def stream(
        self,
        *,
        beta: float | None = None,
        horizon: float | None = None,
        objects: Objects = None,
        live: bool = True,
    ) -> "Stream":
        """Forecasts from frames that you ``push``. Unless it is ``live``, it waits for every detection."""
        from kgaa.apps.live.stream import Stream

        self._check_sees("watch")
        if self._every_frame:
            raise OptionError("a stream detects objects on the time grid; leave out every_frame")
        return Stream(self.model, self.sources, Horizon(beta, None, horizon), self._stated(objects), live)

    def watch(
        self,
        source: StrPath | int,
        *,
        beta: float | None = None,
        horizon: float | None = None,
        objects: Objects = None,
        timeout: float = 10,
        patience: float = 60,
    ) -> Generator[LiveForecast, None, None]:
        """A forecast as each window of a file, a camera or a stream's address closes.

        For a model of feature files, ``source`` may be such a file. A stream that is silent for
        ``timeout`` seconds is opened again, and given up after ``patience``.
        """
        from kgaa.apps.live.watch import watch, watch_rows

        if is_feature_file(path := Path(str(source))) and self.model.knows_actions:
            self._stated(objects)
            return watch_rows(path, self.model, self.sources, Horizon(beta, None, horizon))

        def stream(live: bool) -> "Stream":
            return self.stream(beta=beta, horizon=horizon, objects=objects, live=live)

        return watch(str(source), stream, self.sources.settings, timeout, patience)

    def _observe(
        self, path: Path, until: float | None, objects: Objects, observed: Steps, fps: float | None
    ) -> tuple[RecordedClip, Observation]:
        check_range("fps", fps, MAX_FPS)
        names, steps = self._stated(objects), stated_steps(observed, path, self.graph, fps)
        clip, now = open_clip(path, until, self.model, self.sources)
        self._check_known([step for step in steps if step.start < now])
        return clip, self.model.observe(clip, now, names, steps)

    def _stated(self, objects: Objects) -> list[str]:
        names = stated_objects(objects, self.graph)
        if names and not self.model.object_recogniser:
            raise OptionError(
                f"{self.name} was trained without objects and cannot use --objects; leave it out"
            )
        return names

    def _check_sees(self, command: str) -> None:
        if not self.model.recogniser:
            raise OptionError(
                f"{self.name} reads stated steps, not the picture; {command} with a model of videos"
            )

    def _check_known(self, steps: list[Segment]) -> None:
        """A step that is in the graph but was in no training video means little to the model."""
        known = {self.graph.find(label) for label in self.checkpoint.labels}
        for action in dict.fromkeys(step.action for step in steps if not is_background(step.action)):
            if self.graph.index(action) not in known:
                raise OptionError(f"--observed: {self.name} was not trained on {action}; leave that step out")
