"""The options of ``kgaa train``, checked."""

from dataclasses import dataclass
from typing import Any

from kgaa.errors import OptionError, check_range
from kgaa.knowledge.files import GraphSource
from kgaa.training.inputs import INPUTS
from kgaa.training.presets import PRESETS


@dataclass(frozen=True)
class Plan:
    """What to train: the options of ``kgaa train`` that shape the model."""

    input: str | None = None
    preset: str = "default"
    graph: GraphSource = None
    knowledge: bool = True
    epochs: int | None = None
    width: int | None = None
    train_videos: int | None = None
    rate: float | None = None
    seed: int = 0
    about: str | None = None

    def __post_init__(self) -> None:
        check_range("epochs", self.epochs, least=1)
        check_range("width", self.width, 4096, least=8)
        check_range("train-videos", self.train_videos, least=1)
        check_range("seed", self.seed, 2**32, least=0)
        for name, value, known in (("input", self.input, INPUTS), ("preset", self.preset, PRESETS)):
            if value is not None and value not in known:
                raise OptionError(f"unknown {name} {value!r}; use one of {', '.join(known)}")
        if not self.knowledge and (self.graph is not None or self.preset == "graph-only"):
            raise OptionError("--no-knowledge uses no graph; leave out that option, or the graph")


def plan_from(options: dict[str, Any]) -> Plan:
    """None means the default."""
    return Plan(**{name: value for name, value in options.items() if value is not None})
