"""An evaluation drawn: MoC against beta, the confusions, and the best and the worst forecasts."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch

from kgaa.reports.confusion import draw_confusion
from kgaa.reports.files import File
from kgaa.reports.style import FAINT, INK, STRONG, WIDTH, Look, band, looks_of, save_figure, short, time_axis
from kgaa.results import Evaluation, VideoScore

_EACH = 3
_LENGTHS = {True: "", False: ", length not given", None: ""}


def plot_evaluation(evaluation: Evaluation, file: File) -> None:
    """Write it as ``.png``, ``.svg`` or ``.pdf``."""
    save_figure(lambda: _figure(evaluation), file)


def _figure(evaluation: Evaluation) -> Figure:
    videos = _extremes(evaluation.videos)
    looks = looks_of(
        step.action
        for _, video in videos
        for step in sorted([*video.truth, *video.forecast], key=lambda step: step.start)
        if step.start < video.forecast[-1].end
    )
    parts: list[tuple[float, Callable[[SubFigure], None]]] = [
        (2.4 + 0.2 * -(-len(evaluation.systems) // 3), lambda place: _table(place, evaluation))
    ]
    if following := evaluation.following:
        parts.append(
            (min(2.6 + 0.17 * len(following.actions), 8), lambda place: draw_confusion(place, following))
        )
    if videos:
        height = 0.95 * len(videos) + 0.2 * -(-len(looks) // _columns(looks)) + 0.3
        parts.append((height, lambda place: _videos(place, videos, looks)))
    heights = [height for height, _ in parts]
    figure = Figure(figsize=(WIDTH, sum(heights)))
    places = figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat
    for place, (_, draw) in zip(places, parts, strict=True):
        draw(place)
    return figure


def _columns(looks: dict[str, Look]) -> int:
    """As many as the legend has room for."""
    return 3 if any(len(action) > 22 for action in looks) else 4


def _extremes(videos: Sequence[VideoScore]) -> list[tuple[str, VideoScore]]:
    """Each timeline once, however many cameras filmed it. Among equals, the one with more steps."""

    def steps(video: VideoScore) -> int:
        return sum(video.forecast[0].start < step.start < video.forecast[-1].end for step in video.truth)

    chosen: dict[object, tuple[str, VideoScore]] = {}
    count = len({video.truth for video in videos})
    for title, sign, wanted in ("Best", -1, min(_EACH, -(-count // 2))), ("Worst", 1, 2 * _EACH):
        for video in sorted(videos, key=lambda video: (sign * round(video.accuracy, 2), -steps(video))):
            if len(chosen) < wanted:
                chosen.setdefault(video.truth, (title, video))
    return sorted(chosen.values(), key=lambda each: -each[1].accuracy)


def _table(place: SubFigure, evaluation: Evaluation) -> None:
    alphas, betas = evaluation.values_of("alpha"), evaluation.values_of("beta")
    names = dict.fromkeys(system for system, _ in evaluation.systems)
    marks = dict(zip(names, zip(cycle(STRONG), cycle("osD^vP")), strict=False))
    panels = place.subplots(1, len(alphas), sharey=True, squeeze=False)[0]
    for axes, alpha in zip(panels, alphas, strict=True):
        for system, given in evaluation.systems:
            cells = [evaluation.mean("moc", system, given, alpha, beta) or (np.nan, np.nan) for beta in betas]
            (means, spreads), (colour, marker) = np.transpose(cells), marks[system]
            style = {"linestyle": "--", "markerfacecolor": "white"} if given is False else {}
            axes.plot(
                betas,
                means,
                color=colour,
                marker=marker,
                markersize=4,
                linewidth=1.2,
                label=system + _LENGTHS[given],
                **style,
            )
            if given is not False:
                axes.fill_between(
                    betas, means - spreads, means + spreads, color=colour, alpha=0.12, linewidth=0
                )
        axes.set(title=f"{alpha:.0%} observed", xlabel="Share forecast, beta", xticks=betas)
        axes.grid(axis="y", color="#e5e5e5", linewidth=0.5)
    panels[0].set_ylim(bottom=0)
    panels[0].set_ylabel("MoC, %" + " (± over splits)" * (len(evaluation.values_of("split")) > 1))
    place.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _videos(place: SubFigure, videos: list[tuple[str, VideoScore]], looks: dict[str, Look]) -> None:
    for axes, (title, video) in zip(place.subplots(len(videos), squeeze=False).flat, videos, strict=True):
        time_axis(axes, video.forecast[-1].end)
        axes.axvline(video.forecast[0].start, color=INK, linewidth=1)
        for row, steps in enumerate((video.truth, video.forecast)):
            band(axes, row, steps, looks, WIDTH - 0.8)
        axes.set_yticks([0, 1], ["Truth", "Forecast"])
        axes.set_ylim(1.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.tick_params(axis="x", labelsize=7, colors=FAINT, pad=1)
        axes.spines["left"].set_visible(False)
        about = f"{video.alpha:.0%} observed, {video.accuracy:.0%} right"
        axes.set_title(f"{title}: {short(video.video)}, {about}", size=8.5, pad=2)
    axes.set_xlabel("Seconds")
    keys = [Patch(**look.fill, label=f"{look.number} {short(action)}") for action, look in looks.items()]
    place.legend(handles=keys, loc="outside lower center", ncols=_columns(looks), fontsize=7.5)
