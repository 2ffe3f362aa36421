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
    from kgaa.pipeline.forecast import Forecaster, load
    from kgaa.pipeline.frames import read_frames
    from kgaa.pipeline.housekeeping import cache_info, prune_cache
    from kgaa.results import Evaluation
    from kgaa.training.evaluation.evaluate import evaluate
    from kgaa.training.graphs import draft_graph
    from kgaa.training.train import train
    from kgaa.types import Detections, Features, Forecast, Step

__all__ = [
    "Detections",
    "Evaluation",
    "Features",
    "Forecast",
    "Forecaster",
    "KgaaError",
    "KnowledgeGraph",
    "Step",
    "VideoError",
    "cache_info",
    "check_graph",
    "detect_all",
    "detect_objects",
    "draft_graph",
    "evaluate",
    "extract_all",
    "extract_features",
    "graph_text",
    "load",
    "load_graph",
    "prune_cache",
    "read_frames",
    "train",
]

# Names are imported on first use, so that `kgaa --help` and warm runs do not wait for torch.
_HOMES = {
    "errors": ("KgaaError", "VideoError"),
    "knowledge.files": ("check_graph", "graph_text", "load_graph"),
    "knowledge.graph": ("KnowledgeGraph",),
    "pipeline.batch": ("detect_all", "detect_objects", "extract_all", "extract_features"),
    "pipeline.forecast": ("Forecaster", "load"),
    "pipeline.frames": ("read_frames",),
    "pipeline.housekeeping": ("cache_info", "prune_cache"),
    "results": ("Evaluation",),
    "training.evaluation.evaluate": ("evaluate",),
    "training.graphs": ("draft_graph",),
    "training.train": ("train",),
    "types": ("Detections", "Features", "Forecast", "Step"),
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
