"""Results as plain text for a terminal."""

import textwrap
from collections.abc import Sequence

from kgaa.knowledge.names import is_background
from kgaa.results import Evaluation, Ranking
from kgaa.types import CacheUsage, Detections, Features, Forecast, LiveForecast

_WIDTH = 100
_MOST_PATHS = 8
_METRICS = {
    "moc": "MoC, %",
    "accuracy": "Frame accuracy, %",
    "edit": "Edit distance",
    "next_action": "Next action, %",
}
_LENGTHS = {True: "given", False: "not given", None: ""}


def forecast_text(forecast: Forecast, accuracy: float | None = None) -> str:
    if forecast.steps:
        whole = f", of about {clock(forecast.length)} in all" if forecast.length else ""
        rows = [
            (
                f"{step.action} (idle)" if is_background(step.action) else step.action,
                clock(step.start),
                clock(step.end),
                f"{step.confidence:.0%}",
            )
            for step in forecast.steps
        ]
        lines = [
            f"Observed {clock(forecast.observed)}{whole}. The next {clock(forecast.horizon)}:",
            "",
            _table([("Step", "Start", "End", "Confidence"), *rows], text_columns=1),
            "",
            _field("Objects", ", ".join(forecast.objects) or "none"),
        ]
        if accuracy is not None:
            lines.insert(-1, _field("Truth", f"{accuracy:.0%} of the forecast is right"))
        chains = chains_of(forecast)
        more = [f"and {len(chains) - _MOST_PATHS} more (--json has all)"] if chains[_MOST_PATHS:] else []
        shown = [*chains[:_MOST_PATHS], *more] or ["none stands out"]
        lines += [_field("" if i else "Concepts", chain) for i, chain in enumerate(shown)]
    else:
        lines = [f"Observed {clock(forecast.observed)}. No forecast: {forecast.reason}.", ""]
    names = (forecast.models.get(role) for role in ("forecast", "features", "detector"))
    lines += [
        _field("Models", ", ".join(filter(None, names))),
        _field("Note", forecast.models.get("about", "")),
    ]
    return "\n".join(lines)


def chains_of(forecast: Forecast) -> list[str]:
    """The paths through the graph that no other one extends."""
    leading = {path[:-1] for path in forecast.paths}
    return [" -> ".join(path) for path in forecast.paths if path not in leading]


def live_text(forecast: LiveForecast) -> str:
    steps = (
        f"{step.action} {f'in {wait:.1f} s' if wait else 'now'} ({step.confidence:.0%})"
        for step, wait in zip(forecast.steps, forecast.starts_in, strict=True)
        if step.end > forecast.observed + forecast.age or step is forecast.steps[-1]
    )
    said = ", ".join(steps) or f"no forecast: {forecast.reason}"
    return f"{clock(forecast.observed)}  age {forecast.age:.2f} s  {said}"


def ranking_text(ranking: Ranking) -> str:
    rows = [
        (str(s.clip), s.action, clock(s.start), clock(s.end), f"{s.score:.3f}") for s in ranking.suggestions
    ]
    return _table([("Clip", "Action", "In", "Out", "Score"), *rows], text_columns=2)


def evaluation_text(evaluation: Evaluation) -> str:
    splits, alphas, betas = (evaluation.values_of(name) for name in ("split", "alpha", "beta"))

    def cell(metric: str, system: str, given: bool | None, **where: float) -> str:
        found = evaluation.mean(metric, system, given, **where)
        if found is None:
            return "-"
        return f"{found[0]:.2f}" + (f" ±{found[1]:.1f}" if splits[1:] else "")

    tested = "all videos" if splits == [None] else f"split {', '.join(map(str, splits))}"
    lines = [
        f"{evaluation.dataset}, {tested}, from {evaluation.input}."
        + " ± is the deviation over splits." * bool(splits[1:])
    ]
    for metric, title in _METRICS.items():
        rows = [
            (
                system,
                _LENGTHS[given],
                f"{alpha:g}",
                *(cell(metric, system, given, alpha=alpha, beta=beta) for beta in betas),
            )
            for alpha in alphas
            for system, given in evaluation.systems
        ]
        lines += ["", _table([(title, "Length", "Alpha", *(f"Beta {beta:g}" for beta in betas)), *rows], 2)]
    columns = {"moc": "MoC", "accuracy": "Accuracy", "edit": "Edit", "next_action": "Next", "steps": "Steps"}
    columns |= {"true_steps": "True steps"}
    errors = {system: f"{error:.3f}" for system, error in evaluation.calibration_errors.items()}
    means = [
        (
            system,
            _LENGTHS[given],
            *(cell(metric, system, given) for metric in columns),
            errors.get((system, given), "-"),
        )
        for system, given in evaluation.systems
    ]
    return "\n".join(
        [*lines, "", _table([("Mean of all", "Length", *columns.values(), "Calibration"), *means], 2)]
    )


def features_text(features: Features, computed: int) -> str:
    rows, width = features.values.shape
    return f"{rows} x {width} from {features.recipe.model} ({_work(computed, rows)})"


def detections_text(detections: Detections, computed: int) -> str:
    names = ", ".join(f"{name} {score:.2f}" for name, score in detections.confirmed.items())
    frames = len(detections.inspected)
    looked = f"{frames} {'frame' if frames == 1 else 'frames'}, {detections.recipe.model}"
    return f"{names or 'no object confirmed'} ({looked}, {_work(computed, frames)})"


def usage_text(usage: Sequence[CacheUsage]) -> str:
    rows = [(u.stage, u.description, str(u.videos or ""), str(u.files), _size(u.bytes)) for u in usage]
    total = ("total", "", "", str(sum(u.files for u in usage)), _size(sum(u.bytes for u in usage)))
    return _table([("Stage", "Contents", "Videos", "Files", "Size"), *rows, total], text_columns=2)


def _work(computed: int, total: int) -> str:
    return "cached" if not computed else "computed" if computed == total else f"{computed} computed"


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _size(size: int) -> str:
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / scale:.1f} {unit}"


def _field(name: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=name.ljust(10), subsequent_indent=" " * 10)


def _table(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first ``text_columns`` are set to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if i < text_columns else '>'}{widths[i]}}" for i, cell in enumerate(row))
        for row in rows
    )
