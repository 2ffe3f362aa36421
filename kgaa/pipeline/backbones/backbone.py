"""What the feature stage asks of a backbone."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from kgaa.pipeline.backbones.windows import Windows
from kgaa.runtime.int8 import Quantisation
from kgaa.runtime.mixed_precision import Halved
from kgaa.settings import Settings
from kgaa.types import Array

if TYPE_CHECKING:
    from torch import nn

TextEncoder = Callable[[Sequence[str]], Array]


class Backbone(Protocol):
    """Import torch only inside ``module`` and ``text_encoder``, so that a warm run does without it."""

    reads_every_frame: ClassVar[bool] = False
    """Whether it reads a video at a frame rate, so that ``windows`` needs ``fps``."""
    halved: ClassVar[Halved] = Halved.EVERYTHING
    int8: ClassVar[Quantisation | None] = None
    """How it may be quantised, if it reads RGB bytes. A trial still decides."""
    concurrency: ClassVar[int] = 1
    """How many windows a CPU works on at once. One small window cannot keep the cores busy."""
    cells: ClassVar[int] = 1
    """If a row is a grid over the picture, how many equal parts it has."""
    same_scene: ClassVar[float] = 0.14
    """The cosine distance between its rows of one step in two rooms. Within it, no picture is foreign."""

    name: str
    """As recipes record it."""
    weights: str
    """A hash of all the files that it loads."""

    def __init__(self, name: str, settings: Settings) -> None:
        """Fetch the weights, or find those in ``settings.weights``."""

    def windows(self, rate: float | None, fps: float | None) -> Windows:
        """Its frames, at ``rate`` rows a second or else at its own default."""

    def module(self) -> tuple["nn.Module", list[str]]:
        """The plain torch network, and its classes' names, if it has any.

        It takes a batch of windows to (B, D) features, and then (B, classes) probabilities if it has classes.
        """

    def text_encoder(self) -> TextEncoder | None:
        """From phrases to (phrases, D) vectors in the space of its rows, if it can do that."""
        return None
