"""The public calls. Each hands on to the module that does the work, which is imported on first use.

The shared options ``cache``, ``device``, ``precision``, ``runtime``, ``backbone``, ``weights``, ``detector``
and ``decoder`` default to their ``KGAA_*`` variables. ``progress`` is told ``(task, done, total)``.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kgaa.imports import quickly
from kgaa.settings import settings_from, split_options
from kgaa.types import Array, CacheUsage, Detections, Features, Progress, StrPath

if TYPE_CHECKING:
    from kgaa.apps.forecaster import Forecaster
    from kgaa.batch.job import Outcome
    from kgaa.knowledge.files import GraphSource
    from kgaa.knowledge.graph import KnowledgeGraph
    from kgaa.results import Evaluation
    from kgaa.storage.checkpoint import Checkpoint


def load(
    model: StrPath | None = None,
    *,
    graph: "GraphSource" = None,
    every_frame: bool = False,
    threshold: float | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> "Forecaster":
    """The starter model, or the one that ``kgaa train`` wrote to the folder ``model``."""
    arguments = split_options(locals())
    with quickly():
        from kgaa.apps.forecaster import Forecaster
    return Forecaster(**arguments)


def read_frames(
    path: StrPath, fps: float | None = None, *, decoder: str | None = None
) -> Iterator[tuple[float, Array]]:
    """``(seconds, rgb)`` for every frame, or for the picture on screen ``fps`` times a second.

    Pictures are (height, width, 3) uint8, upright and with square pixels. Time starts at 0 s.
    A damaged video raises ``VideoError`` when the damage is reached.
    """
    from kgaa.video.frames import read_frames

    return read_frames(Path(path), fps, settings_from(decoder=decoder).decoder)


def extract_features(
    path: StrPath,
    *,
    until: float | None = None,
    rate: float | None = None,
    fps: float | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> Features:
    """The backbone's features of a video's first ``until`` seconds, ``rate`` rows a second.

    The default rate is the backbone's own. Inception reads the video at ``fps``, if that is given.
    """
    arguments = split_options(locals())
    with quickly():
        from kgaa.batch.videos import extract_features
    return extract_features(**arguments)


def detect_objects(
    path: StrPath,
    *,
    until: float | None = None,
    graph: "GraphSource" = None,
    every_frame: bool = False,
    threshold: float | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> Detections:
    """The graph's objects in a video's first ``until`` seconds. ``.confirmed`` has those that count."""
    arguments = split_options(locals())
    with quickly():
        from kgaa.batch.videos import detect_objects
    return detect_objects(**arguments)


def extract_all(
    paths: StrPath | Iterable[StrPath],
    *,
    until: float | None = None,
    rate: float | None = None,
    fps: float | None = None,
    export: StrPath | None = None,
    shard: str | None = None,
    ray: str | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> Iterator["Outcome[Features]"]:
    """``extract_features`` for files and folders. The work is done as you iterate.

    ``shard`` (``"I/N"``) takes one of N parts of the videos. ``ray`` is a cluster's address, or ``"local"``.
    """
    arguments = split_options(locals())
    with quickly():
        from kgaa.batch.videos import extract_all
    return extract_all(**arguments)


def detect_all(
    paths: StrPath | Iterable[StrPath] | None = None,
    *,
    until: float | None = None,
    graph: "GraphSource" = None,
    every_frame: bool = False,
    threshold: float | None = None,
    shard: str | None = None,
    ray: str | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> Iterator["Outcome[Detections]"]:
    """``detect_objects`` for files and folders; by default, for the videos whose features were extracted."""
    arguments = split_options(locals())
    with quickly():
        from kgaa.batch.videos import detect_all
    return detect_all(**arguments)


def embed_text(
    phrases: str | Iterable[str],
    *,
    backbone: StrPath = "siglip2",
    weights: StrPath | None = None,
    cache: StrPath | None = None,
) -> Array:
    """(phrases, D) vectors in the space of the backbone's rows. Compare the two by their cosine."""
    arguments = split_options(locals())
    with quickly():
        from kgaa.pipeline.features import embed_text
    return embed_text(**arguments)


def train(
    dataset: StrPath,
    out: StrPath,
    *,
    fps: float | None = None,
    split: int | None = None,
    force: bool = False,
    input: str | None = None,
    preset: str | None = None,
    graph: "GraphSource" = None,
    knowledge: bool = True,
    epochs: int | None = None,
    width: int | None = None,
    train_videos: int | None = None,
    rate: float | None = None,
    seed: int | None = None,
    about: str | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> "Checkpoint":
    """Train KG-FUTR and write it to the folder ``out``. After a kill, the same call goes on where it stopped.

    The options are those of ``kgaa train``, and ``knowledge=False`` is ``--no-knowledge``.
    """
    arguments = split_options(locals())
    with quickly():
        from kgaa.training.train import train
    return train(**arguments)


def evaluate(
    dataset: StrPath,
    *,
    model: StrPath | None = None,
    predictions: StrPath | None = None,
    cross_validate: bool = False,
    fps: float | None = None,
    split: int | None = None,
    alphas: Iterable[float] = (),
    observed: StrPath | None = None,
    save_predictions: StrPath | None = None,
    baselines: Iterable[str] = (),
    out: StrPath | None = None,
    force: bool = False,
    input: str | None = None,
    preset: str | None = None,
    graph: "GraphSource" = None,
    knowledge: bool = True,
    epochs: int | None = None,
    width: int | None = None,
    train_videos: int | None = None,
    rate: float | None = None,
    seed: int | None = None,
    about: str | None = None,
    backbone: StrPath | None = None,
    weights: StrPath | None = None,
    detector: StrPath | None = None,
    decoder: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> "Evaluation":
    """Score a trained ``model``, the files in ``predictions``, or a new model for each split.

    With none of the three, only the baselines that need no training are scored. ``cross_validate`` takes
    ``train``'s options, trains ``baselines`` (``futr``, ``paper``, ``graph-only``) too, and keeps its models
    in ``out`` if that is given.
    """
    arguments = split_options(locals())
    with quickly():
        from kgaa.evaluation.evaluate import evaluate
    return evaluate(**arguments)


def draft_graph(
    dataset: StrPath,
    *,
    fps: float | None = None,
    cache: StrPath | None = None,
) -> "KnowledgeGraph":
    """A first graph for a data set's actions: the one that training uses when it is given none."""
    arguments = split_options(locals())
    with quickly():
        from kgaa.training.graphs import draft_graph
    return draft_graph(**arguments)


def cache_info(cache: StrPath | None = None) -> list[CacheUsage]:
    """What the cache holds, by stage and recipe."""
    from kgaa.storage.upkeep import usage

    return usage(settings_from(cache=cache).cache)


def prune_cache(
    cache: StrPath | None = None,
    *,
    older_than: float | None = None,
    everything: bool = False,
    dry_run: bool = False,
) -> list[CacheUsage]:
    """Remove the results of deleted and overwritten videos and the leavings of killed runs.

    ``older_than`` (days) also removes results and converted networks made before then, and ``everything``
    empties the cache. Returns what was removed, or with ``dry_run`` what would be.
    """
    from kgaa.storage.upkeep import prune

    return prune(
        settings_from(cache=cache).cache, older_than_days=older_than, everything=everything, dry_run=dry_run
    )
