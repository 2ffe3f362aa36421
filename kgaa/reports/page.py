"""The report: one HTML page with everything inside it. It has no script and asks for nothing."""

import base64
from collections.abc import Callable
from importlib.resources import files

import jinja2
from matplotlib.figure import Figure

from kgaa.reports.attention import attention_figure
from kgaa.reports.files import PAGES, File, save, suffix_of
from kgaa.reports.graph import paths_figure
from kgaa.reports.style import rendered
from kgaa.reports.text import chains_of, clock, situation_fields
from kgaa.reports.timeline import forecast_figure
from kgaa.results import Explanation


def write_report(explanation: Explanation, file: File) -> None:
    """Write the forecast and its reasons as ``.html``."""
    suffix_of(file, PAGES)
    forecast, attention = explanation.forecast, explanation.attention
    figures = {
        "frames": explanation.key_frames and _embedded(lambda: forecast_figure(explanation, timeline=False)),
        "timeline": forecast.steps and _embedded(lambda: forecast_figure(explanation, frames=False)),
        "paths": forecast.paths and _embedded(lambda: paths_figure(explanation)),
        "attention": attention and _embedded(lambda: attention_figure(attention)),
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"clock": clock, "percent": "{:.0%}".format}
    template = environment.from_string(files("kgaa.reports").joinpath("page.html").read_text("utf-8"))
    texts = {"chains": chains_of(forecast), "situation": situation_fields(forecast)}
    save(file, template.render(why=explanation, forecast=forecast, figures=figures, **texts))


def _embedded(draw: Callable[[], Figure]) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(rendered(draw, '.svg')).decode()}"
