"""``kgaa.load``: a model with the stages that it needs, and all that users ask of it."""

from collections.abc import Generator, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from kgaa.errors import OptionError
from kgaa.knowledge.files import GraphSource, load_graph
from kgaa.knowledge.names import is_background
from kgaa.pipeline.forecast import Evidence, ForecastStage, Outlook, Reach
from kgaa.pipeline.predictor import Predictor
from kgaa.pipeline.rows import observed_until
from kgaa.pipeline.settings import MAX_FPS, Options, StrPath, check_range, settings_from
from kgaa.pipeline.sources import Sources, is_feature_file, rows_until
from kgaa.pipeline.statements import Steps, stated_objects, stated_steps
from kgaa.results import Explanation, Ranking
from kgaa.storage.checkpoint import load_checkpoint
from kgaa.storage.files import shipped
from kgaa.types import Forecast, LiveForecast, Segment, Video

if TYPE_CHECKING:
    from kgaa.pipeline.live.stream import Stream

Objects = str | Iterable[str] | None


class Known(TypedDict, total=False):
    """What the caller can say about a clip."""

    until: float | None
    objects: Objects
    observed: Steps
    fps: float | None


class Question(Known, total=False):
    beta: float | None
    alpha: float | None
    horizon: float | None


def load(
    model: StrPath | None = None,
    *,
    graph: GraphSource = None,
    every_frame: bool = False,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> "Forecaster":
    """The starter model, or the one that ``kgaa train`` wrote to the folder ``model``."""
    return Forecaster(model, graph, every_frame, threshold, **options)


class Forecaster:
    """Keep it to forecast many clips. It is made by ``kgaa.load``."""

    def __init__(
        self,
        model: StrPath | None,
        graph: GraphSource,
        every_frame: bool,
        threshold: float | None,
        **options: Unpack[Options],
    ) -> None:
        settings, folder = settings_from(**options), Path(model) if model else shipped("starter")
        self.name = folder.resolve().name
        self.checkpoint = checkpoint = load_checkpoint(folder)
        self.graph = checkpoint.graph if graph is None else load_graph(graph)
        self.predictor = Predictor(checkpoint, self.graph, str(folder))
        self.sources = Sources(
            settings, self.graph, checkpoint.recipes, every_frame=every_frame, threshold=threshold
        )
        self._every_frame = every_frame

    def anticipate(self, clip: StrPath, **question: Unpack[Question]) -> Forecast:
        """The steps that follow the clip's first ``until`` seconds (default: all of it).

        ``beta`` (default 0.5) is the share of the whole activity to forecast, and ``alpha`` the share that
        has been observed, if that is known. ``horizon`` asks in seconds instead. ``objects`` are known to
        be there, and ``observed`` is a steps file or a list of ``(action, start, end)``. ``fps`` is the rate
        of a steps file that counts frames. For a model that was trained on feature files, ``clip`` may be
        such a file.
        """
        return self._outlook(Path(clip), **question).forecast

    def explain(self, clip: StrPath, *, truth: Steps = None, **question: Unpack[Question]) -> Explanation:
        """``anticipate``'s forecast with its reasons. ``truth`` is only set beside it."""
        from kgaa.pipeline.explanation import explain

        check_range("fps", fps := question.get("fps"), MAX_FPS)
        true_steps = stated_steps(truth, Path(clip), self.graph, fps, "truth")
        outlook = self._outlook(Path(clip), **question)
        return explain(Path(clip), outlook, true_steps, self.predictor, self.sources.settings.decoder)

    def suggest(
        self,
        clip: StrPath,
        library: StrPath,
        *,
        surprise: bool = False,
        top: int = 10,
        **known: Unpack[Known],
    ) -> Ranking:
        """The ``top`` stretches of the videos in the folder ``library`` that best continue the clip.

        With ``surprise`` they are those that could follow, but are not what a viewer expects next.
        """
        from kgaa.pipeline.suggestions import library_videos, rank

        check_range("top", top, least=1)
        self._check_sees("suggest")
        videos = library_videos(Path(library))
        self.sources.settings.cache.video(Path(clip))  # a feature file has no frames to cut
        outlook = self._outlook(Path(clip), **known)
        return rank(Path(clip), outlook, videos, self.predictor, self.sources, surprise, top)

    def stream(
        self,
        *,
        beta: float | None = None,
        horizon: float | None = None,
        objects: Objects = None,
        live: bool = True,
    ) -> "Stream":
        """Forecasts from frames that you ``push``. Unless it is ``live``, it waits for every detection."""
        from kgaa.pipeline.live.stream import Stream

        self._check_sees("watch")
        if self._every_frame:
            raise OptionError("a stream detects objects on the time grid; leave out every_frame")
        stage = ForecastStage(self.predictor, self.name, None)
        return Stream(stage, self.sources, Reach(beta, None, horizon), self._stated(objects), live)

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

        A stream that is silent for ``timeout`` seconds is opened again, and given up after ``patience``.
        """
        from kgaa.pipeline.live.watching import watch

        def stream(live: bool) -> "Stream":
            return self.stream(beta=beta, horizon=horizon, objects=objects, live=live)

        return watch(str(source), stream, self.sources.settings, timeout, patience)

    @cached_property
    def _stage(self) -> ForecastStage:
        return ForecastStage(self.predictor, self.name, self.sources.settings.cache)

    def _outlook(
        self,
        clip: Path,
        *,
        beta: float | None = None,
        alpha: float | None = None,
        horizon: float | None = None,
        until: float | None = None,
        objects: Objects = None,
        observed: Steps = None,
        fps: float | None = None,
    ) -> Outlook:
        reach = Reach(beta, alpha, horizon)
        check_range("fps", fps, MAX_FPS)
        names, steps = self._stated(objects), stated_steps(observed, clip, self.graph, fps)
        seen = self._look(clip, until)
        steps = [step for step in steps if step.start < seen.now]
        self._check_known(steps)
        features = seen.features and self.predictor.first_pass(seen.features)
        return self._stage(seen._replace(features=features, objects=names, steps=steps), reach)

    def _look(self, clip: Path, until: float | None) -> Evidence:
        """Where the observation ends, and what the model needs of the clip up to there."""
        checkpoint, sources = self.checkpoint, self.sources
        if is_feature_file(clip) and checkpoint.input == "features":
            if checkpoint.reads_objects:
                raise OptionError(f"{clip}: {self.name} also looks for objects; give the video itself")
            features = sources.feature_file(clip)
            now = observed_until(Video(clip, "", float(features.times[-1]), None, ()), until)
            return Evidence(now, rows_until(features, now, clip))
        return Evidence(
            observed_until(sources.settings.cache.video(clip), until),
            sources.features(clip, until) if checkpoint.reads_pictures else None,
            sources.detections(clip, until) if checkpoint.reads_objects else None,
        )

    def _stated(self, objects: Objects) -> list[str]:
        names = stated_objects(objects, self.graph)
        if names and not self.checkpoint.reads_objects:
            raise OptionError(
                f"{self.name} was trained without objects and cannot use --objects; leave it out"
            )
        return names

    def _check_sees(self, command: str) -> None:
        if not self.checkpoint.reads_pictures:
            raise OptionError(
                f"{self.name} reads stated steps, not the picture; {command} with a model of videos"
            )

    def _check_known(self, steps: list[Segment]) -> None:
        """A step that is in the graph but was in no training video means little to the model."""
        known = {self.graph.find(label) for label in self.checkpoint.labels}
        for action in dict.fromkeys(step.action for step in steps if not is_background(step.action)):
            if self.graph.index(action) not in known:
                raise OptionError(f"--observed: {self.name} was not trained on {action}; leave that step out")
