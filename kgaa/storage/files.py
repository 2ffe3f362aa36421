"""Writing a file so that it is whole or absent, and knowing a file by its content."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

TEMPORARY_SUFFIX = ".kgaa-tmp"


@contextmanager
def writing(path: Path, replace: bool = True) -> Iterator[BinaryIO]:
    """Write under a temporary name, sync and rename. If the body raises, nothing is left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(uuid.uuid4().hex + TEMPORARY_SUFFIX)
    try:
        with temporary.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            path.touch(exist_ok=False)  # claims the name, on file systems without hard links too
        temporary.replace(path)
    except BaseException as error:
        with suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError) and error.errno and not error.filename:
            error.filename = str(path)  # a full disk names no file
        raise


@contextmanager
def unless_read_only() -> Iterator[None]:
    """For writing what can be computed again, so that a read-only cache still serves."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with writing(path) as file:
        file.write(json.dumps(value, indent=indent).encode() + b"\n")


def read_text(path: Path) -> str:
    """A file that a person or a spreadsheet saved, in any of Unicode's or Windows' encodings."""
    import chardet

    data = path.read_bytes()
    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1)
    return data.decode(found["encoding"] or "utf-8", errors="replace")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key_of(*values: Any) -> str:
    """A short name for some JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def signature(path: Path) -> tuple[int, ...]:
    """What changes when a file does. The change time catches tools that put the modification time back."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def shipped(name: str) -> Path:
    """A file from ``weights/``, which lies inside the package in a wheel and beside it in a checkout."""
    package = Path(str(files("kgaa")))
    inside = package / "weights"
    return (inside if inside.is_dir() else package.parent / "weights") / name
