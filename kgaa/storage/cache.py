"""The cache folder: where each thing lies in it, and what it remembers about the user's files."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kgaa.storage.files import file_digest, key_of, signature, unless_read_only, write_json
from kgaa.types import Video

_SETTLED_SECONDS = 2.0
"""File systems round times, so a file changed more recently than this could change again unnoticed."""


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root

    def blocks_folder(self, stage: str, about: Mapping[str, Any], video: Video) -> Path:
        return self.root / stage / key_of(about) / video.digest

    def keyed_file(self, stage: str, key: str) -> Path:
        return self.root / stage / f"{key}.h5"

    def digest(self, path: Path) -> str:
        """A file's SHA-256. The file is read only if it has changed."""
        return str(self.facts("hashes", path, lambda: {"digest": file_digest(path)})["digest"])

    def mark_seen(self, video: Video) -> None:
        """Note that ``extract-features`` has done this video, for ``detect-objects`` without a path."""
        entry = self._entry("seen", video.path)
        if not _read_note(entry):
            with unless_read_only():
                write_json(entry, {"path": str(video.path.absolute())})

    def seen(self) -> list[Path]:
        return sorted(Path(facts["path"]) for _, facts in self.entries("seen"))

    def entries(self, kind: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Each note of one kind (``hashes``, ``videos`` or ``seen``), with the file that holds it."""
        for entry in sorted((self.root / "index" / kind).glob("*.json")):
            if "path" in (facts := _read_note(entry)):
                yield entry, facts

    def _entry(self, kind: str, path: Path) -> Path:
        return self.root / "index" / kind / f"{key_of(str(path.resolve()))}.json"

    def facts(self, kind: str, path: Path, examine: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What ``examine`` learns of a file. It is called only if the file has changed."""
        entry, now = self._entry(kind, path), list(signature(path))
        facts = _read_note(entry)
        whole = facts.pop("checksum", None) == key_of(facts)
        if not whole or facts["signature"] != now or not facts["settled"]:
            settled = abs(time.time() - path.stat().st_ctime) > _SETTLED_SECONDS
            # What the path held before lets ``prune`` find the results of an overwritten video.
            earlier = sorted({*facts.get("earlier", ()), facts.get("digest", "")} - {""})
            facts = {"path": str(path.absolute()), "signature": now, "settled": settled, "earlier": earlier}
            facts |= examine()
            with suppress(OSError):  # the note only saves time, and a cache may be read-only
                write_json(entry, facts | {"checksum": key_of(facts)})
        return facts


def _read_note(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(entry.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
