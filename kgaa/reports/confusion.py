"""A confusion matrix: what was said to be under way, for each true step."""

import numpy as np
from matplotlib.figure import SubFigure

from kgaa.reports.style import INK, short
from kgaa.results import Following

_MOST_NAMED, _MOST_NUMBERED = 50, 25


def draw_confusion(place: SubFigure, following: Following) -> None:
    seconds, count = np.array(following.confusion), len(following.actions)
    shares, axes = 100 * seconds / seconds.sum(axis=1, keepdims=True).clip(1e-9), place.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    place.colorbar(image, ax=axes, label="% of the true step's time", shrink=0.8)
    if count <= _MOST_NAMED:
        size = 7.5 if count <= _MOST_NUMBERED else 6
        axes.set_yticks(
            range(count), [f"{short(name)}  {n}" for n, name in enumerate(following.actions, 1)], size=size
        )
        axes.set_xticks(range(count), [str(number + 1) for number in range(count)], size=size)
    for row, column in np.argwhere(shares >= 5) if count <= _MOST_NUMBERED else ():
        colour = "white" if shares[row, column] > 55 else INK
        axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", size=7, color=colour)
    axes.set(title="The step under way, live", xlabel="Said", ylabel="True")
    axes.tick_params(length=0)
