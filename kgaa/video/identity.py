"""Knowing a video by its content."""

from pathlib import Path
from typing import Any

from kgaa.errors import VideoError, cause
from kgaa.storage.cache import Cache
from kgaa.storage.files import file_digest
from kgaa.types import Video


def identify(path: Path, cache: Cache) -> Video:
    """A video's hash and length. The file is read, and the decoder imported, only if it has changed."""

    def examine() -> dict[str, Any]:
        from kgaa.video.index import index_of

        index = index_of(path)
        learnt = {"duration": index.duration, "damage": index.damage, "treatment": index.treatment}
        return {"digest": file_digest(path)[:32], **learnt}

    if not path.is_file():
        what = "this is not a file" if path.exists() else "there is no such file"
        raise VideoError(f"{path}: {what}; check the path")
    try:
        facts = cache.facts("videos", path, examine)
    except OSError as error:
        raise VideoError(f"{path}: cannot read the file ({cause(error)}); check its permissions") from error
    signature = tuple(facts["signature"])
    return Video(path, facts["digest"], facts["duration"], facts["damage"], signature, facts["treatment"])
