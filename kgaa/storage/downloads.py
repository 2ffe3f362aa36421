"""Fetching pretrained weights from their publishers, or from a mirror that the user names."""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Callable
from functools import cache, partial
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO
from urllib.request import urlopen

from kgaa.errors import DownloadError, KgaaError, ModelError, cause
from kgaa.privacy import silence_hub
from kgaa.storage.cache import Cache
from kgaa.storage.files import key_of, shipped, writing
from kgaa.storage.weights import ModelFolder
from kgaa.types import Progress

HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"

_TIMEOUT_SECONDS = 15
_LONGEST_WAIT_SECONDS = 86_400
"""The hub's client overflows on a time-out of weeks, which is how users say that they want none."""
_SMALL_FILES = ["*.json", "*.txt"]


@cache
def pretrained() -> dict[str, dict[str, str]]:
    """The list of downloads in ``weights/``."""
    return dict(json.loads(shipped("pretrained.json").read_bytes()))


def mirrored(url: str) -> str:
    """Where to get a publisher's file: under ``KGAA_WEIGHTS_URL`` if that is set."""
    mirror = os.environ.get("KGAA_WEIGHTS_URL")
    return f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}" if mirror else url


def download(
    url: str, store: Cache, check: Callable[[BinaryIO], object], progress: Progress, sha256: str | None = None
) -> Path:
    """A publisher's file, downloaded once. It is kept if it is whole, has its hash and passes ``check``."""
    name = url.rpartition("/")[2]
    path = store.root / "downloads" / key_of(url) / name
    if path.is_file():
        return path
    with writing(path) as file:
        try:
            with urlopen(mirrored(url), timeout=_TIMEOUT_SECONDS) as response:
                size = int(response.headers.get("Content-Length", 0))
                while chunk := response.read(1 << 20):
                    file.write(chunk)
                    progress(f"{name} (MB)", file.tell() >> 20, size >> 20)
            if file.tell() < size:
                raise DownloadError("the download was cut off")
            if zipfile.is_zipfile(file) and zipfile.ZipFile(file).testzip():
                raise DownloadError("the download fails its own checksums")
            file.seek(0)
            if sha256 and hashlib.sha256(file.read()).hexdigest() != sha256:
                raise DownloadError("it does not match its published hash")
            file.seek(0)
            check(file)
        except (OSError, HTTPException, ValueError, zipfile.BadZipFile, KgaaError) as error:
            raise DownloadError(f"{name} cannot be downloaded ({cause(error)})") from error
    return path


def hub_folder(repository: str, store: Cache, needs: str = "*") -> Path:
    """A Hugging Face model's folder, at the revision in ``pretrained`` if it is listed there.

    The network is used only if its weights or ``needs`` are not on disk.
    """
    silence_hub()
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    fetch = partial(snapshot_download, repository, revision=pretrained().get(repository, {}).get("revision"))

    def snapshot(offline: bool) -> Path:
        for weights in ("*.safetensors", "pytorch_model*.bin"):
            folder = Path(fetch(allow_patterns=[*_SMALL_FILES, weights], local_files_only=offline))
            if any(folder.glob(weights)) and (any(folder.glob(needs)) or not offline):
                return folder
        raise FileNotFoundError("it holds no weights")

    try:
        folder = snapshot(offline=True)
    except (OSError, ValueError):
        try:
            folder = snapshot(offline=False)
        except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
            raise DownloadError(f"{repository} cannot be downloaded ({cause(error)})") from error

    unloaded = folder.glob("*.bin") if any(folder.glob("*.safetensors")) else ()
    for path in set(folder.iterdir()).difference(unloaded):
        # The hub stores a large file under the SHA-256 that its publisher gave for it.
        blob = path.readlink().name if path.is_symlink() else ""
        if re.fullmatch("[0-9a-f]{64}", blob) and store.digest(path) != blob:
            raise KgaaError(
                f"{path.resolve()}: it does not match its published hash; delete it and run again"
            )
    return folder


def model_folder(name: str, role: str, store: Cache) -> ModelFolder:
    """The transformers model that the option ``role`` names: a folder, or else a name on Hugging Face."""
    if (path := Path(name).expanduser()).is_dir():
        return ModelFolder(path, role, store)
    if not re.fullmatch(HUB_NAME, name):
        raise ModelError(f"{name}: this is neither a folder nor a Hugging Face name; check --{role}")
    return ModelFolder(hub_folder(name, store, needs="*processor_config.json"), role, store)
