"""A folder of videos with an annotation file, or with an ELAN file for each."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from rapidfuzz import process
from rapidfuzz.distance import OSA

from kgaa.datasets.annotations.steps import (
    SUFFIXES,
    caseless,
    in_order,
    names_of,
    notes_by_entry,
    shared_parts,
)
from kgaa.datasets.dataset import Dataset, Spellings, Timeline, each_checked, gapless
from kgaa.errors import DataError
from kgaa.knowledge.names import fold, suggestion
from kgaa.storage.cache import Cache
from kgaa.storage.folders import VIDEO_SUFFIXES, videos_in
from kgaa.types import Segment
from kgaa.video.identity import identify

log = logging.getLogger("kgaa")

FPS = 15.0
_END_SECONDS = 0.5
"""Labels that end this near the video's end, before or after it, end with it."""


def annotation_files(path: Path) -> list[Path]:
    """The file itself, or a folder's ``annotations.*``, or else its ELAN files. Other layouts have none."""
    if not path.is_dir():
        return [path]
    named = {
        file.suffix.lower(): file
        for file in sorted(path.iterdir(), reverse=True)
        if file.stem.lower() == "annotations"
    }
    if ".csv" in named:
        return [named[".csv"]]
    if (path / "groundTruth").is_dir():
        return []
    files = [named[suffix] for suffix in SUFFIXES if suffix in named]
    if files[1:]:
        raise DataError(f"{path}: it has both {files[0].name} and {files[1].name}; give the one to use")
    return files or sorted(path.rglob("[!.]*.[eE][aA][fF]"))


def read_annotated(files: list[Path], folder: Path, fps: float | None, cache: Cache) -> Dataset:
    by_entry, videos, source = (
        notes_by_entry(files, fps),
        videos_in(folder),
        folder if files[1:] else files[0],
    )
    if not by_entry.keys() - {""}:
        raise DataError(f"{source}: no row names a video; give it the columns video, start, end and action")
    named: dict[str, list[Path]] = {}
    for video in videos:
        for key in names_of(video):
            named.setdefault(key, []).append(video)
    absent = [
        entry
        for entry, notes in by_entry.items()
        if notes[0].from_collection and caseless(PureWindowsPath(entry).name) not in named
    ]
    if 0 < len(absent) < len(by_entry):
        log.warning(
            "Passing over %d videos of %s that are not here, such as %s.", len(absent), source, absent[0]
        )
        for entry in absent:
            del by_entry[entry]

    spellings = Spellings()
    steps: dict[Path, list[tuple[str, Segment]]] = {}
    for entry, notes in by_entry.items():
        video = _video_for(entry, named, notes[0].where) if videos else Path(entry)
        steps.setdefault(video, []).extend(
            (note.where, replace(note.step, action=spellings(note.step.action))) for note in notes
        )
    if unlabelled := [video for video in videos if video not in steps]:
        log.warning(
            "Passing over %d videos that %s does not name, such as %s.",
            len(unlabelled),
            source,
            unlabelled[0],
        )

    _note_misspellings([row for rows in steps.values() for row in rows])

    def read(video: Path) -> Timeline:
        given = steps[video]
        ordered = in_order(given)
        duration = identify(video, cache).duration if videos else ordered[-1].end
        where, last = max(given, key=lambda row: row[1].end)
        if last.end > duration + _END_SECONDS:
            raise DataError(
                f"{where}: it ends at {last.end:g} s, but {video.name} lasts {duration:.1f} s; "
                "correct it, and give seconds, not frames"
            )
        if last.end > duration - _END_SECONDS:
            duration = min(duration, last.end)
        name = video.relative_to(folder) if videos else video
        stem = name.with_suffix("") if name.suffix.lower() in VIDEO_SUFFIXES else name
        segments = gapless(ordered, duration, spellings.idle())
        alone = len(named.get(caseless(video.stem), ())) <= 1
        label = stem.name if videos and alone else "_".join((name if videos else stem).parts).lstrip("/.")
        return Timeline(label, source, segments, video if videos else None)

    return Dataset(folder, fps or FPS, each_checked(read, sorted(steps)), {})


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
    candidates = named.get(caseless(PureWindowsPath(entry).name))
    if not candidates:
        raise DataError(f"{where}: there is no video {entry!r}{suggestion(entry, named)}; correct the name")
    shared = {video: shared_parts(entry, video) for video in candidates}
    best = [video for video, count in shared.items() if count == max(shared.values())]
    if best[1:]:
        raise DataError(f"{where}: {entry!r} could be {best[0]} or {best[1]}; write its folder and suffix")
    return best[0]
