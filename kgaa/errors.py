"""The errors that kgaa raises. Each message is one line: the file, the cause and what to do."""

import re


class KgaaError(Exception):
    """Something that the user can put right."""

    def __init__(self, message: str) -> None:
        """An address that was given in place of a file loses its user name and password."""
        super().__init__(re.sub(r"\b([a-z][a-z0-9]+:/+)\S*:\S*@", r"\1", message, flags=re.IGNORECASE))


class OptionError(KgaaError, ValueError):
    """An option has a value that makes no sense."""


class VideoError(KgaaError):
    """A video cannot be read, or cannot be read correctly."""


class GraphError(KgaaError):
    """A knowledge graph file has a mistake."""


class DataError(KgaaError):
    """A steps file or a data set has a mistake."""


class ModelError(KgaaError):
    """A checkpoint or a weights file cannot be used."""


class DownloadError(ModelError):
    """Pretrained weights could not be fetched."""


def cause(error: BaseException) -> str:
    """Another library's error as a short phrase that fits in one of our lines."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200].rstrip(".: ")
