"""The errors that kgaa raises. Each message is one line: the file, the cause and what to do."""

import math
import re

_KEYWORDS = {
    "--no-knowledge": "knowledge=False",
    "--baseline": "baselines=",
    "--all": "everything=True",
}
"""The options whose Python argument is not their own name."""


class KgaaError(Exception):
    """Something that the user can put right."""

    def __init__(self, message: str) -> None:
        """An address that was given in place of a file loses its user name and password."""
        super().__init__(re.sub(r"\b([a-z][a-z0-9]+:/+)\S*:\S*@", r"\1", message, flags=re.IGNORECASE))

    @property
    def line(self) -> str:
        """The message as the command line shows it."""
        return str(self.args[0])

    def __str__(self) -> str:
        """The line, and then the Python argument for each option that it names."""
        options = dict.fromkeys(re.findall(r"(?<!\S)--[a-z]+(?:-[a-z]+)*(?![\w./-])", self.line))
        keywords = [_KEYWORDS.get(option, f"{option[2:].replace('-', '_')}=") for option in options]
        return f"{self.line} (in Python: {', '.join(keywords)})" if keywords else self.line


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
    """Another error as a short phrase that fits in one of our lines."""
    said = error.line if isinstance(error, KgaaError) else str(error).strip()
    text = getattr(error, "strerror", None) or said or type(error).__name__
    return text.splitlines()[0][:200].rstrip(".: ")


def check_range(name: str, value: float | None, most: float = math.inf, least: float = 0.001) -> None:
    """Refuse an option that is outside ``[least, most]``, or is not a number at all."""
    if value is not None and not (least <= value <= most and math.isfinite(value)):
        span = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise OptionError(f"--{name} is {value:g}, but it must be {span}")
