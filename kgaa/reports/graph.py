"""A knowledge graph, or the paths that a search took through it, drawn in columns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path

from kgaa.errors import GraphError, OptionError
from kgaa.knowledge.graph import KINDS, KnowledgeGraph
from kgaa.knowledge.names import suggestion
from kgaa.reports.files import File
from kgaa.reports.style import FAINT, INK, STRONG, WIDTH, save_figure, short
from kgaa.results import Explanation

MAX_ROWS = 400

_SHAPES = {
    "object": ("#cfe3f5", "square,pad=0.25"),
    "affordance": ("#f7efc1", "round,pad=0.25,rounding_size=0.7"),
    "action": ("#f9d3c5", "rarrow,pad=0.12"),
}
_ROW_INCHES, _LETTER_INCHES, _GAP_INCHES = 0.24, 0.068, 1.2


class Place(NamedTuple):
    column: int
    name: str


Link = tuple[Place, Place]


def plot_graph(graph: KnowledgeGraph, file: File, around: Iterable[str] = ()) -> None:
    """Write the graph as ``.png``, ``.svg`` or ``.pdf``; with ``around``, only the ways through those nodes.

    It reads as the search goes: an object has an affordance, which a tool affords, which an action uses.
    """
    columns = {"has": (0, 1), "afforded_by": (1, 2), "used_in": (2, 3)}
    links = [
        (Place(ends[0], graph.names[edge.source]), Place(ends[1], graph.names[edge.target]))
        for edge in graph.edges
        if (ends := columns.get(edge.relation))
    ]
    linked = {place.name for link in links for place in link}
    alone = {"object": 0, "affordance": 1, "action": 3}
    places = {place for link in links for place in link}
    places |= {Place(alone[node.kind], node.name) for node in graph.nodes if node.name not in linked}
    if chosen := {_name(word, graph) for word in ([around] if isinstance(around, str) else around)}:
        after, before = ({place for place in places if place.name in chosen} for _ in range(2))
        for _ in columns:
            after |= {target for source, target in links if source in after}
            before |= {source for source, target in links if target in before}
        places, links = after | before, [link for link in links if {*link} <= after or {*link} <= before]

    kinds = {node.name: node.kind for node in graph.nodes}
    notes = {node.name: ", ".join(node.objects) for node in graph.of_kind("action") if node.tools}
    titles = "Object", "Affordance", "Tool or object", "Action, and what it is done to"
    save_figure(lambda: _figure(places, links, kinds, titles, notes, chosen), file)


def paths_figure(explanation: Explanation) -> Figure:
    """The search's paths, with the forecast's steps in bold."""
    forecast = explanation.forecast
    links = {link for path in forecast.paths for link in pairwise(map(Place, range(len(path)), path))}
    places = {place for link in links for place in link}
    titles = ["Seen or stated", *(f"Search step {n}" for n in range(1, max(map(len, forecast.paths))))]
    figure = _figure(places, sorted(links), explanation.kinds, titles, {}, {s.action for s in forecast.steps})
    keys = [Patch(facecolor=_SHAPES[kind][0], edgecolor=FAINT, label=kind) for kind in KINDS]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    figure.set_figheight(figure.get_figheight() + 0.3)
    return figure


def _name(word: str, graph: KnowledgeGraph) -> str:
    if (position := graph.find(word)) is None:
        raise OptionError(
            f"--around: the graph has no node {word!r}{suggestion(word, graph.names)}; correct it"
        )
    return graph.names[position]


def _figure(
    places: Collection[Place],
    links: Sequence[Link],
    kinds: Mapping[str, str],
    titles: Sequence[str],
    notes: Mapping[str, str],
    bold: Collection[str],
) -> Figure:
    columns = [sorted(place for place in places if place.column == number) for number in range(len(titles))]
    if (rows := max(map(len, columns))) > MAX_ROWS:
        raise GraphError(
            f"a column of {rows} nodes is over the limit of {MAX_ROWS}; draw a part with --around"
        )
    heights = _heights(columns, links, rows)
    widths = [
        _LETTER_INCHES * max((len(short(p.name)) for p in column), default=0) + 0.2 for column in columns
    ]
    noted = 0.1 + 0.06 * max((len(short(notes.get(place.name, ""))) for place in places), default=0)
    gap = max(_GAP_INCHES * (rows > 30), (WIDTH - sum(widths) - noted) / max(len(columns) - 1, 1), 0.5)
    lefts = np.cumsum([0, *widths[:-1]]) + gap * np.arange(len(columns))
    figure = Figure(figsize=(lefts[-1] + widths[-1] + noted + 0.2, _ROW_INCHES * (rows + 2)))
    axes = figure.add_subplot(xlim=(-0.1, lefts[-1] + widths[-1] + noted), ylim=(rows + 0.1, -1.3))
    axes.set_axis_off()

    curves = []
    for source, target in links:
        left, right = lefts[source.column] + widths[source.column], lefts[target.column]
        top, bottom, middle = heights[source], heights[target], (left + right) / 2
        points = [
            (left - widths[source.column], top),
            (left, top),
            (middle, top),
            (middle, bottom),
            (right, bottom),
        ]
        curves.append(Path(points, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3]))
    # Links that meet at an affordance or leave one tool share a colour, which helps the eye follow them.
    hubs = [target if target.column == 1 else source for source, target in links]
    colours = [STRONG[columns[hub.column].index(hub) % len(STRONG)] if rows > 30 else FAINT for hub in hubs]
    axes.add_collection(
        PathCollection(
            curves, facecolors="none", edgecolors=colours, linewidths=0.7, transform=axes.transData
        )
    )
    for place, height in heights.items():
        colour, shape = _SHAPES[kinds[place.name]]
        box = {"boxstyle": shape, "facecolor": colour, "edgecolor": FAINT, "linewidth": 0.5}
        weight = "bold" if place.name in bold else "normal"
        text = axes.text(
            lefts[place.column], height, short(place.name), va="center", size=8, bbox=box, weight=weight
        )
        if note := notes.get(place.name):
            axes.annotate(
                short(note), (1, 0.5), (11, 0), text, "offset points", va="center", size=7, color=FAINT
            )
    for left, title in zip(lefts, titles, strict=True):
        axes.text(left, -0.7, title, color=INK, weight="bold")
    return figure


def _heights(columns: list[list[Place]], links: Sequence[Link], rows: int) -> dict[Place, float]:
    """Each column is spread evenly, and sorted again and again by where its nodes' neighbours lie."""
    neighbours = defaultdict(list)
    for source, target in links:
        neighbours[source].append(target)
        neighbours[target].append(source)
    heights: dict[Place, float] = {}
    for column in [*columns, *columns[::-1]] * 8:
        if len(heights) == sum(map(len, columns)):
            column.sort(key=lambda place: np.mean([heights[each] for each in neighbours[place]] or [rows]))
        heights |= {place: (number + 0.5) * rows / len(column) for number, place in enumerate(column)}
    return heights
