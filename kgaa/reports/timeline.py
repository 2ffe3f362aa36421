"""A forecast drawn as the paper's figures 2 and 3: key frames, the timeline and its alternatives."""

from collections.abc import Sequence

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from kgaa.reports.files import File
from kgaa.reports.style import FAINT, INK, PALE, WIDTH, Look, band, looks_of, save_figure, short, time_axis
from kgaa.results import Explanation

_LEAST_CHANCE, _MOST_ALTERNATIVES = 0.05, 6
_ROW_INCHES, _BAND_INCHES = 0.27, 0.34
_BOX_COLOUR = "#f0e442"


def plot_forecast(explanation: Explanation, file: File) -> None:
    """Write the key frames and the timeline as ``.png``, ``.svg`` or ``.pdf``."""
    save_figure(lambda: forecast_figure(explanation), file)


def forecast_figure(explanation: Explanation, frames: bool = True, timeline: bool = True) -> Figure:
    actions, key_frames = _actions(explanation), explanation.key_frames
    parts = {}
    if frames and key_frames:
        height, width, _ = key_frames[0].rgb.shape
        parts[_key_frames] = min(WIDTH / 3 * height / width, 3) + 0.3 + 0.2 * bool(explanation.importance)
    if timeline:
        rows = _ROW_INCHES * len(actions) + _BAND_INCHES * (1 + bool(explanation.truth))
        parts[_timeline] = rows + 1.15 if explanation.forecast.steps else 0.5
    figure = Figure(figsize=(WIDTH, sum(parts.values())))
    places = figure.subfigures(len(parts), squeeze=False, height_ratios=list(parts.values()))
    for draw, place in zip(parts, places.flat, strict=True):
        draw(place, explanation)
    return figure


def _actions(explanation: Explanation) -> list[str]:
    """Those on the timeline in the order in which they come, and then the likeliest alternatives."""
    forecast = explanation.forecast
    steps = [*explanation.seen, *forecast.steps, *explanation.truth]
    steps = [step for step in steps if step.start < forecast.observed + forecast.horizon]
    shown = dict.fromkeys(step.action for step in sorted(steps, key=lambda step: step.start))
    others = {name: chances for name, chances in explanation.chances.items() if name not in shown}
    likeliest = sorted(others, key=lambda name: -others[name].mean())
    return [*shown, *[name for name in likeliest if others[name].max() >= _LEAST_CHANCE][:_MOST_ALTERNATIVES]]


def _key_frames(place: SubFigure, explanation: Explanation) -> None:
    if explanation.importance:
        place.supxlabel(
            "On each box: how much of the forecast changes without that object.", color=FAINT, size=8
        )
    for axes, frame in zip(
        place.subplots(1, len(explanation.key_frames), squeeze=False).flat,
        explanation.key_frames,
        strict=True,
    ):
        height, width, _ = frame.rgb.shape
        axes.imshow(frame.rgb, extent=(0, 1, 1, 0), aspect=height / width)
        axes.set_title(f"{frame.seconds:.1f} s", color=FAINT, pad=3)
        axes.set_axis_off()
        taken: list[tuple[float, float]] = []
        for label, _, (left, top, right, bottom) in sorted(frame.boxes, key=lambda box: box.corners[1]):
            share = explanation.importance.get(label)
            thickness = 0.8 + 3 * (share or 0)
            outline = [patheffects.withStroke(linewidth=thickness + 1.2, foreground=INK)]
            box = Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=_BOX_COLOUR)
            box.set(linewidth=thickness, path_effects=outline)
            axes.add_patch(box)
            text = short(label) + ("" if share is None else f" {share:.0%}")
            x, y = _free_place(min(left, 1 - 0.026 * len(text)), top, taken)
            behind = {"facecolor": _BOX_COLOUR, "edgecolor": "none", "pad": 1}
            axes.text(x + 0.006, y + 0.012, text, va="top", fontsize=7.5, bbox=behind, in_layout=False)


def _free_place(x: float, y: float, taken: list[tuple[float, float]]) -> tuple[float, float]:
    """Move a box's label down until it covers no other."""
    y = min(y, 0.9)
    while y < 0.85 and any(abs(x - left) < 0.3 and abs(y - top) < 0.09 for left, top in taken):
        y += 0.03
    taken.append((max(x, 0), y))
    return taken[-1]


def _timeline(place: SubFigure, explanation: Explanation) -> None:
    forecast, looks = explanation.forecast, looks_of(_actions(explanation))
    if not forecast.steps:
        place.text(0.5, 0.5, f"No forecast: {forecast.reason}.", ha="center", va="center", wrap=True)
        return
    bands: dict[str, Sequence] = {"Truth": explanation.truth} if explanation.truth else {}
    bands["kgaa"] = [*explanation.seen, *forecast.steps]
    heights = [_BAND_INCHES * len(bands), _ROW_INCHES * len(looks)]
    above, below = place.subplots(2, sharex=True, height_ratios=heights)
    time_axis(above, max(forecast.steps[-1].end, explanation.edges[-1]))
    margin = 0.5 + 0.07 * max(len(short(name)) for name in looks)
    for row, steps in enumerate(bands.values()):
        band(above, row, steps, looks, WIDTH - margin)
    above.set_yticks(range(len(bands)), list(bands))
    above.set_ylim(len(bands) - 0.5, -0.5)
    above.tick_params(length=0)
    above.spines[:].set_visible(False)

    right = "" if explanation.accuracy is None else f", {explanation.accuracy:.0%} right"
    for text, side, shift in ("Observed", "right", -4), (f"Forecast{right}", "left", 4):
        where = {"xycoords": above.get_xaxis_transform(), "textcoords": "offset points"}
        late = side == "left" and forecast.observed > 0.8 * above.get_xlim()[1]
        above.annotate(
            text.replace(", ", "\n") if late else text,
            (forecast.observed, 1),
            (shift, 2),
            ha=side,
            va="bottom",
            **where,
        )
    for axes in above, below:
        axes.axvline(forecast.observed, color=INK, linewidth=1)
    _alternatives(below, explanation, looks)


def _alternatives(axes: Axes, explanation: Explanation, looks: dict[str, Look]) -> None:
    """A row for each action, all on one scale. A bar marks where it is on the timeline."""
    edges, forecast = explanation.edges, explanation.forecast
    middles = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
    top = np.ceil(10 * max((row.max() for row in explanation.chances.values()), default=1)) / 10
    axes.axvspan(0, forecast.observed, color=PALE, linewidth=0)
    for row, (action, look) in enumerate(looks.items(), start=1):
        axes.axhline(row, color="#cccccc", linewidth=0.5)
        if action in explanation.chances:
            curve = row - 0.9 / top * np.pad(explanation.chances[action], 1, "edge")
            axes.fill_between(middles, row, curve, **look.fill).set_linewidth(0)
            axes.plot(middles, curve, color=FAINT, linewidth=0.5)
        for step in (step for step in (*explanation.seen, *forecast.steps) if step.action == action):
            axes.hlines(row, step.start, step.end, INK, linewidth=2, clip_on=False, zorder=3)
    names = [f"{short(action)}  {look.number}" for action, look in looks.items()]
    axes.set_yticks(np.arange(len(looks)) + 0.7, names)
    axes.set_ylim(len(looks) + 0.15, 0)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_title(
        f"Each step's probability, from 0 to {min(top, 1):g} in its row. Bars mark the steps above.",
        color=FAINT,
        size=8,
    )
    axes.set_xlabel("Seconds")
