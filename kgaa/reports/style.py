"""What all the figures share. A colour is never the only cue: each has a name or a number beside it."""

import io
import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kgaa.knowledge.names import is_background
from kgaa.reports.files import PICTURES, File, save, suffix_of
from kgaa.types import Segment

log = logging.getLogger("kgaa")

WIDTH = 8.0
INK, FAINT, PALE = "#222222", "#666666", "#eeeeee"
LIGHT = ("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#aaaa00")
STRONG = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Paul Tol's light scheme, for areas, and Okabe and Ito's, for lines. Both suit colour-blind readers."""

_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "||||")
_LONGEST_NAME = 34
_LETTER_INCHES = 0.066
_CJK_FONTS = (
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Hiragino Sans",
    "Arial Unicode MS",
    "Droid Sans Fallback",
)
_SETTINGS: Any = {
    "text.parse_math": False,  # a label with $ in it stays text
    "text.usetex": False,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.linewidth": 0.6,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "kgaa",
}


class Look(NamedTuple):
    number: int
    colour: str
    hatch: str

    @property
    def fill(self) -> dict[str, Any]:
        return {"facecolor": self.colour, "hatch": self.hatch, "edgecolor": "white", "linewidth": 0.8}


def looks_of(actions: Iterable[str]) -> dict[str, Look]:
    """Eight colours with six hatchings tell 48 actions apart. Idle time is grey."""
    looks, taken = {}, 0
    for number, action in enumerate(dict.fromkeys(actions), start=1):
        if is_background(action):
            looks[action] = Look(number, "#cccccc", "")
        else:
            looks[action] = Look(
                number, LIGHT[taken % len(LIGHT)], _HATCHES[taken // len(LIGHT) % len(_HATCHES)]
            )
            taken += 1
    return looks


def short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def band(axes: Axes, row: float, steps: Sequence[Segment], looks: dict[str, Look], inches: float) -> None:
    """One row of steps, each with its name if that fits in axes ``inches`` wide, or else with its number."""
    left, right = axes.get_xlim()
    for step in steps:
        if (start := max(step.start, left)) < (end := min(step.end, right)):
            look, letters = looks[step.action], (end - start) / (right - left) * inches / _LETTER_INCHES
            axes.barh(row, end - start, 0.8, start, **look.fill)
            texts = (f"{look.number} {short(step.action)}", str(look.number))
            if text := next((text for text in texts if len(text) + 0.3 <= letters), None):
                behind = {"facecolor": look.colour, "edgecolor": "none", "pad": 0.6}
                axes.text((start + end) / 2, row, text, ha="center", va="center", fontsize=7.5, bbox=behind)


def time_axis(axes: Axes, end: float) -> None:
    axes.set_xlim(0, end)
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 3, 5, 6, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))


def rendered(draw: Callable[[], Figure], suffix: str) -> bytes:
    """Without pyplot, so the caller's own figures and settings are left alone."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]
    content = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings(record=True) as caught:
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS | {"font.family": [*fonts, "sans-serif"]})
        draw().savefig(content, format=suffix[1:], dpi=200)
    if suffix != ".svg" and any("Glyph" in str(warning.message) for warning in caught):
        log.warning("No font here has all the labels' letters; install Noto Sans CJK, or plot to .svg.")
    return content.getvalue()


def save_figure(draw: Callable[[], Figure], file: File) -> None:
    save(file, rendered(draw, suffix_of(file, PICTURES)))
