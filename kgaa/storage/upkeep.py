"""Measuring and pruning the cache. Only files with kgaa's own names are ever counted or removed."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kgaa.errors import check_range
from kgaa.storage.cache import Cache
from kgaa.storage.files import TEMPORARY_SUFFIX
from kgaa.storage.hdf5 import read_arrays
from kgaa.types import CacheUsage

_KEY = "[0-9a-f]{32}"
_TEMPORARY = _KEY + re.escape(TEMPORARY_SUFFIX)
_BLOCK = rf"{_KEY}/{_KEY}/(\d{{6}}(\.[0-9a-f]{{12}})?\.h5|frames\.h5|{_TEMPORARY})"
_SINGLE = rf"{_KEY}\.h5|{_TEMPORARY}"
_LAYOUT = {
    "features": _BLOCK,
    "objects": _BLOCK,
    "context": _SINGLE,
    "models": _SINGLE,
    "downloads": rf"{_KEY}/[^/]+",
    "index": rf"(hashes|videos|seen)/({_KEY}\.json|{_TEMPORARY})",
}
_PER_VIDEO = ("features", "objects")
_DESCRIPTIONS = {
    "context": "context vectors",
    "models": "converted networks",
    "downloads": "pretrained weights",
    "index": "hashes of known files",
}
_ABANDONED_SECONDS = 3600


def _files(cache: Cache) -> Iterator[tuple[str, Path]]:
    for stage, pattern in _LAYOUT.items():
        folder = cache.root / stage
        for path in sorted(folder.rglob("*")):
            if re.fullmatch(pattern, path.relative_to(folder).as_posix()) and path.is_file():
                yield stage, path


def _summarise(files: list[tuple[str, Path]]) -> list[CacheUsage]:
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for stage, path in files:
        groups[stage, path.parts[-3] if stage in _PER_VIDEO else ""].append(path)
    return [
        CacheUsage(
            stage,
            _describe(paths) if recipe else _DESCRIPTIONS[stage],
            videos=len({path.parent for path in paths}) if recipe else 0,
            files=len(paths),
            bytes=sum(path.stat().st_size for path in paths),
        )
        for (stage, recipe), paths in groups.items()
    ]


def _describe(blocks: list[Path]) -> str:
    for _, about in filter(None, map(read_arrays, blocks)):
        if recipe := about.get("recipe"):
            rate = f"{recipe['rate']:g} rows/s" if recipe["rate"] else None
            phrases = f"{len(recipe['prompt'])} phrases" if recipe["prompt"] else None
            details = (rate, phrases, about.get("frames"), about["precision"], about["decoder"])
            return ", ".join(filter(None, (recipe["model"], *details)))
    return "unreadable"


def usage(cache: Cache) -> list[CacheUsage]:
    return _summarise(list(_files(cache)))


def prune(
    cache: Cache, *, older_than_days: float | None, everything: bool, dry_run: bool
) -> list[CacheUsage]:
    """Remove what can no longer be used, and whatever else is asked for. Returns what was removed."""
    check_range("older-than", older_than_days, least=0)
    notes, orphans = _of_vanished_files(cache)

    def goes(stage: str, path: Path) -> bool:
        age = time.time() - path.stat().st_mtime
        if everything or path in notes or (stage in _PER_VIDEO and path.parent.name in orphans):
            return True
        if path.suffix == TEMPORARY_SUFFIX:
            return age > _ABANDONED_SECONDS
        too_old = older_than_days is not None and age > older_than_days * 86400
        return too_old and stage not in ("downloads", "index")

    doomed = [(stage, path) for stage, path in _files(cache) if goes(stage, path)]
    removed = _summarise(doomed)
    for stage, path in () if dry_run else doomed:
        path.unlink(missing_ok=True)
        for folder in path.relative_to(cache.root / stage).parents:
            with suppress(OSError):  # it still holds something
                (cache.root / stage / folder).rmdir()
    return removed


def _of_vanished_files(cache: Cache) -> tuple[set[Path], set[str]]:
    """The notes on files that were deleted, and the hashes of videos that were deleted or overwritten.

    A file whose whole folder is absent may be on a drive that is not mounted, so it counts as present.
    """

    def deleted(path: Path) -> bool:
        return path.parent.is_dir() and not path.exists()

    notes = {
        entry
        for kind in ("hashes", "videos", "seen")
        for entry, facts in cache.entries(kind)
        if deleted(Path(facts["path"]))
    }
    gone: set[str] = set()
    held: set[str] = set()
    for entry, facts in cache.entries("videos"):
        (gone if entry in notes else held).add(facts["digest"])
        gone.update(facts.get("earlier", ()))
    return notes, gone - held
