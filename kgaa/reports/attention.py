"""Where the transformer looked in the observation, with and without the graph's R."""

import numpy as np
from matplotlib.figure import Figure

from kgaa.reports.style import WIDTH
from kgaa.results import Attention

_MOST_TICKS, _MOST_QUERIES = 8, 8


def attention_figure(attention: Attention) -> Figure:
    guided, plain = (each[: 1 + _MOST_QUERIES] for each in (attention.guided, attention.plain))
    rows, windows = guided.shape
    names = ["Encoder", "Step under way", *(f"Step {number} ahead" for number in range(1, rows - 1))]
    figure = Figure(figsize=(WIDTH, 1.25 + 0.3 * rows))
    places = np.unique(np.linspace(0, windows - 1, _MOST_TICKS).round().astype(int))
    spans = [f"{attention.edges[at]:.2f}" for at in places]
    most, both = max(guided.max(), plain.max()), figure.subplots(1, 2, sharey=True)
    for axes, weights, title in zip(both, (guided, plain), ("With R", "Without R"), strict=True):
        image = axes.imshow(weights, cmap="cividis", vmin=0, vmax=most, aspect="auto", interpolation="none")
        if windows <= _MOST_TICKS:
            for (row, column), weight in np.ndenumerate(weights):
                colour = "white" if weight < 0.55 * most else "black"
                axes.text(
                    column, row, f"{100 * weight:.0f}", ha="center", va="center", color=colour, size=7.5
                )
        axes.set_xticks(places, spans, size=7.5, rotation=45 * (attention.edges[-1] >= 100))
        axes.set_yticks(range(rows), names)
        axes.set(title=title, xlabel="Start of the window, in seconds")
        axes.tick_params(length=0)
    figure.colorbar(image, ax=both, format=lambda share, _: f"{share:.0%}", pad=0.02)
    return figure
