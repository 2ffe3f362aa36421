"""Knowledge-guided action anticipation: which steps come next in a video, when, and why.

>>> forecast = kgaa.load().anticipate("clip.mp4", beta=0.5)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgaa.imports import quickly

if TYPE_CHECKING:
    from kgaa.api import (
        cache_info,
        detect_all,
        detect_objects,
        draft_graph,
        embed_text,
        evaluate,
        extract_all,
        extract_features,
        load,
        prune_cache,
        read_frames,
        train,
    )
    from kgaa.apps.exports import export_annotations
    from kgaa.apps.forecaster import Forecaster
    from kgaa.apps.live.stream import Stream
    from kgaa.errors import KgaaError, VideoError
    from kgaa.knowledge.files import check_graph, graph_text, load_graph
    from kgaa.knowledge.graph import KnowledgeGraph
    from kgaa.reports.editing import export_timeline
    from kgaa.reports.exports import export_forecast
    from kgaa.reports.graph import plot_graph
    from kgaa.reports.page import write_report
    from kgaa.reports.scores import plot_evaluation
    from kgaa.reports.timeline import plot_forecast
    from kgaa.results import Evaluation, Explanation, Ranking, Segmentation, Suggestion
    from kgaa.types import Alert, Detections, Features, Forecast, LiveForecast, Next, Now, Step

__all__ = [
    "Alert",
    "Detections",
    "Evaluation",
    "Explanation",
    "Features",
    "Forecast",
    "Forecaster",
    "KgaaError",
    "KnowledgeGraph",
    "LiveForecast",
    "Next",
    "Now",
    "Ranking",
    "Segmentation",
    "Step",
    "Stream",
    "Suggestion",
    "VideoError",
    "cache_info",
    "check_graph",
    "detect_all",
    "detect_objects",
    "draft_graph",
    "embed_text",
    "evaluate",
    "export_annotations",
    "export_forecast",
    "export_timeline",
    "extract_all",
    "extract_features",
    "graph_text",
    "load",
    "load_graph",
    "plot_evaluation",
    "plot_forecast",
    "plot_graph",
    "prune_cache",
    "read_frames",
    "train",
    "write_report",
]

# Names are imported on first use, so that `kgaa --help` and warm runs do not wait for torch.
# Those that are not listed are in `api`.
_HOMES = {
    "apps.exports": ("export_annotations",),
    "apps.forecaster": ("Forecaster",),
    "apps.live.stream": ("Stream",),
    "errors": ("KgaaError", "VideoError"),
    "knowledge.files": ("check_graph", "graph_text", "load_graph"),
    "knowledge.graph": ("KnowledgeGraph",),
    "reports.editing": ("export_timeline",),
    "reports.exports": ("export_forecast",),
    "reports.graph": ("plot_graph",),
    "reports.page": ("write_report",),
    "reports.scores": ("plot_evaluation",),
    "reports.timeline": ("plot_forecast",),
    "results": ("Evaluation", "Explanation", "Ranking", "Segmentation", "Suggestion"),
    "types": ("Alert", "Detections", "Features", "Forecast", "LiveForecast", "Next", "Now", "Step"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'kgaa' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), "api")
    with quickly():
        return getattr(import_module(f"kgaa.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
