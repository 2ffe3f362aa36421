"""A folder of videos with ``annotations.csv``: video, start, end and action."""

import logging
from collections import Counter
from pathlib import Path, PureWindowsPath

from rapidfuzz import process
from rapidfuzz.distance import OSA

from kgaa.errors import DataError
from kgaa.knowledge.names import fold, suggestion
from kgaa.storage.cache import Cache
from kgaa.storage.folders import VIDEO_SUFFIXES, videos_in
from kgaa.storage.steps import in_order, shared_parts, steps_by_entry
from kgaa.training.data.dataset import Dataset, Spellings, Timeline, each_checked, gapless
from kgaa.types import Segment

log = logging.getLogger("kgaa")

FPS = 15.0
_END_SECONDS = 0.5
"""Labels that end this near the video's end, before or after it, end with it."""


def annotations_in(folder: Path) -> Path | None:
    return min((path for path in folder.iterdir() if path.name.lower() == "annotations.csv"), default=None)


def read_annotated(file: Path, fps: float, cache: Cache) -> Dataset:
    by_entry, videos = steps_by_entry(file), videos_in(file.parent)
    if not by_entry.keys() - {""}:
        raise DataError(f"{file}: no row names a video; give it the columns video, start, end and action")
    named: dict[str, list[Path]] = {}
    for video in videos:
        for key in (video.name, video.stem):
            named.setdefault(key.casefold(), []).append(video)

    spellings = Spellings()
    steps: dict[Path, list[tuple[str, Segment]]] = {}
    for entry, rows in by_entry.items():
        video = _video_for(entry, named, f"{file}:{rows[0][0]}") if videos else Path(entry)
        steps.setdefault(video, []).extend(
            (f"{file}:{line}", Segment(spellings(step.action), step.start, step.end)) for line, step in rows
        )
    if unlabelled := [video for video in videos if video not in steps]:
        log.warning(
            "Passing over %d videos that %s does not name, such as %s.", len(unlabelled), file, unlabelled[0]
        )

    _note_misspellings([row for rows in steps.values() for row in rows])

    def read(video: Path) -> Timeline:
        given = steps[video]
        ordered = in_order(given)
        duration = cache.video(video).duration if videos else ordered[-1].end
        where, last = max(given, key=lambda row: row[1].end)
        if last.end > duration + _END_SECONDS:
            raise DataError(
                f"{where}: it ends at {last.end:g} s, but {video.name} lasts {duration:.1f} s; "
                "correct it, and give seconds, not frames"
            )
        if last.end > duration - _END_SECONDS:
            duration = min(duration, last.end)
        name = video.relative_to(file.parent) if videos else video
        stem = name.with_suffix("") if name.suffix.lower() in VIDEO_SUFFIXES else name
        segments = gapless(ordered, duration, spellings.idle())
        alone = len(named.get(video.stem.casefold(), ())) <= 1
        label = stem.name if videos and alone else "_".join((name if videos else stem).parts).lstrip("/.")
        return Timeline(label, file, segments, video if videos else None)

    return Dataset(file.parent, fps, each_checked(read, sorted(steps)), {})


def _note_misspellings(rows: list[tuple[str, Segment]]) -> None:
    """No list says which labels exist, so point out any that is used once and is near another."""
    uses = Counter(step.action for _, step in rows)
    usual = [label for label, count in uses.items() if count > 1]
    for where, step in rows:
        if uses[step.action] == 1:
            match = process.extractOne(
                step.action, usual, scorer=OSA.distance, processor=fold, score_cutoff=2
            )
            if match and len(step.action) > 3 * match[1]:
                log.warning("%s: %r is used only here; is it %r?", where, step.action, match[0])


def _video_for(entry: str, named: dict[str, list[Path]], where: str) -> Path:
    candidates = named.get(PureWindowsPath(entry).name.casefold())
    if not candidates:
        raise DataError(f"{where}: there is no video {entry!r}{suggestion(entry, named)}; correct the name")
    shared = {video: shared_parts(entry, video) for video in candidates}
    best = [video for video, count in shared.items() if count == max(shared.values())]
    if best[1:]:
        raise DataError(f"{where}: {entry!r} could be {best[0]} or {best[1]}; write its folder and suffix")
    return best[0]
