"""Knowledge-guided action anticipation: which steps come next in a video, when, and why.

>>> forecast = kgaa.load().anticipate("clip.mp4", beta=0.5)
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgaa.errors import KgaaError, VideoError
    from kgaa.knowledge.files import check_graph, graph_text, load_graph
    from kgaa.knowledge.graph import KnowledgeGraph
    from kgaa.pipeline.batch import detect_all, detect_objects, extract_all, extract_features
    from kgaa.pipeline.forecaster import Forecaster, load
    from kgaa.pipeline.frames import read_frames
    from kgaa.pipeline.housekeeping import cache_info, prune_cache
    from kgaa.pipeline.live.stream import Stream
    from kgaa.reports.editing import export_timeline
    from kgaa.reports.exports import export_forecast
    from kgaa.reports.graph import plot_graph
    from kgaa.reports.page import write_report
    from kgaa.reports.scores import plot_evaluation
    from kgaa.reports.timeline import plot_forecast
    from kgaa.results import Evaluation, Explanation, Ranking, Suggestion
    from kgaa.training.evaluation.evaluate import evaluate
    from kgaa.training.graphs import draft_graph
    from kgaa.training.train import train
    from kgaa.types import Detections, Features, Forecast, LiveForecast, Step

__all__ = [
    "Detections",
    "Evaluation",
    "Explanation",
    "Features",
    "Forecast",
    "Forecaster",
    "KgaaError",
    "KnowledgeGraph",
    "LiveForecast",
    "Ranking",
    "Step",
    "Stream",
    "Suggestion",
    "VideoError",
    "cache_info",
    "check_graph",
    "detect_all",
    "detect_objects",
    "draft_graph",
    "evaluate",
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
_HOMES = {
    "errors": ("KgaaError", "VideoError"),
    "knowledge.files": ("check_graph", "graph_text", "load_graph"),
    "knowledge.graph": ("KnowledgeGraph",),
    "pipeline.batch": ("detect_all", "detect_objects", "extract_all", "extract_features"),
    "pipeline.forecaster": ("Forecaster", "load"),
    "pipeline.frames": ("read_frames",),
    "pipeline.housekeeping": ("cache_info", "prune_cache"),
    "pipeline.live.stream": ("Stream",),
    "reports.editing": ("export_timeline",),
    "reports.exports": ("export_forecast",),
    "reports.graph": ("plot_graph",),
    "reports.page": ("write_report",),
    "reports.scores": ("plot_evaluation",),
    "reports.timeline": ("plot_forecast",),
    "results": ("Evaluation", "Explanation", "Ranking", "Suggestion"),
    "training.evaluation.evaluate": ("evaluate",),
    "training.graphs": ("draft_graph",),
    "training.train": ("train",),
    "types": ("Detections", "Features", "Forecast", "LiveForecast", "Step"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            collecting = gc.isenabled()
            gc.disable()  # an import makes no garbage, and looking for some slows torch's by a third
            try:
                return getattr(import_module(f"kgaa.{module}"), name)
            finally:
                if collecting:
                    gc.enable()
    raise AttributeError(f"module 'kgaa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
