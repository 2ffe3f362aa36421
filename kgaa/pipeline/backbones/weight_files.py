"""The weights of a backbone that comes as plain tensor files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kgaa.errors import ModelError
from kgaa.settings import Settings
from kgaa.storage.downloads import download, hub_folder, pretrained
from kgaa.storage.files import key_of
from kgaa.storage.weights import read_state


class WeightFiles:
    """The files of some ``entries`` of the list of downloads.

    A file named with ``--weights`` is the first entry's, and any others lie beside it.
    """

    def __init__(self, entries: Sequence[str], settings: Settings) -> None:
        given, cache, listed = settings.weights, settings.cache, [pretrained()[name] for name in entries]
        if given:
            self._paths: list[Path] = [
                (given if given.is_dir() else given.parent) / e["file"] for e in listed
            ]
            self._paths[0] = self._paths[0] if given.is_dir() else given
            if absent := [path for path in self._paths if not path.is_file()]:
                raise ModelError(f"{absent[0]}: there is no such file; check --weights")
        else:
            self._paths = [
                hub_folder(entry["hub"], cache) / entry["file"]
                if "hub" in entry
                else download(entry["url"], cache, read_state, settings.progress, entry.get("sha256"))
                for entry in listed
            ]
        self.digests = [cache.digest(path) for path in self._paths]
        self.digest = key_of(self.digests) if self.digests[1:] else self.digests[0]

    def loaded(self, backbone: str, build: Callable[..., Any]) -> tuple[Any, list[str]]:
        """The module that ``build`` makes of each file's tensors, and its classes."""
        try:
            module = build(*map(read_state, self._paths))
        except RuntimeError as error:
            files = " and ".join(map(str, self._paths))
            raise ModelError(
                f"{files}: these are not weights of {backbone}; check --weights and --backbone"
            ) from error
        return module, module.classes
