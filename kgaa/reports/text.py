"""Results as plain text for a terminal."""

import textwrap
from collections.abc import Sequence

from kgaa.knowledge.names import is_background
from kgaa.results import Evaluation, Following, Ranking, Segmentation
from kgaa.types import Alert, CacheUsage, Detections, Features, Forecast, LiveForecast, Next

_WIDTH = 100
_MOST_PATHS = 8
_UNSURE = 0.1
_LEAST_SURE_VIDEOS = 3
_METRICS = {
    "moc": "MoC, %",
    "accuracy": "Frame accuracy, %",
    "edit": "Edit distance",
    "next_action": "Next action, %",
}
_LENGTHS = {True: "given", False: "not given", None: ""}


def forecast_text(forecast: Forecast, accuracy: float | None = None) -> str:
    lines = [*(_field(name, text) for name, text in situation_fields(forecast)), ""]
    if forecast.steps:
        whole = f", of about {clock(forecast.length)} in all" if forecast.length else ""
        sure = forecast.steps[:1] + tuple(step for step in forecast.steps[1:] if step.confidence >= _UNSURE)
        rows = [
            (
                f"{step.action} (idle)" if is_background(step.action) else step.action,
                clock(step.start),
                clock(step.end),
                f"{step.confidence:.0%}",
            )
            for step in sure
        ]
        lines += [
            f"Observed {clock(forecast.observed)}{whole}. The next {clock(forecast.horizon)}:",
            "",
            _table([("Step", "Start", "End", "Confidence"), *rows], text_columns=1),
            *["At the other times no step is likely enough to name (--json has all)."]
            * (sure != forecast.steps),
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
        lines += [f"Observed {clock(forecast.observed)}. No forecast: {forecast.reason}.", ""]
    names = (forecast.models.get(role) for role in ("forecast", "features", "detector"))
    lines += [
        _field("Models", ", ".join(filter(None, names))),
        _field("Note", forecast.models.get("about", "")),
    ]
    return "\n".join(lines)


def situation_fields(forecast: Forecast) -> list[tuple[str, str]]:
    """What is happening, as titles and their text."""
    now, seen, fields = forecast.now, forecast.seen, []
    present = f"{now.action} ({now.probability:.0%}), since {clock(now.since)}" if now else forecast.state
    if seen and seen.probability >= 0.5 and seen.action != (now and now.action):
        present += f"; the last picture alone looks like {seen.action} ({seen.probability:.0%})"
    fields.append(("Now", present + f" (run {forecast.run})" * (forecast.run > 1)))
    if forecast.next:
        others = "".join(f", or {step.action} ({step.probability:.0%})" for step in forecast.next[1:3])
        fields.append(("Next", _next(forecast.next[0]) + others))
    if forecast.remaining:
        fields.append(("Time left", _range(forecast.remaining)))
    if forecast.done:
        fields.append(("Done", ", ".join(step.action for step in forecast.done)))
    return fields + [("Alert", f"{_alert(alert)} ({clock(alert.at)})") for alert in forecast.alerts]


def _next(step: Next) -> str:
    return f"{step.action} ({step.probability:.0%}) in {_range(step.starts_in)}"


def _alert(alert: Alert) -> str:
    return f"{alert.action} was {'skipped' if alert.kind == 'skipped' else 'done out of order'}"


def _range(seconds: Sequence[float]) -> str:
    """The middle, and then the range from 10 to 90 %."""
    if seconds[-1] < 99.5:
        return f"{seconds[1]:.0f} s ({seconds[0]:.0f} to {seconds[2]:.0f})"
    low, middle, high = (clock(round(each))[:-2] for each in seconds)
    return f"{middle} ({low} to {high})"


def chains_of(forecast: Forecast) -> list[str]:
    """The paths through the graph that no other one extends."""
    leading = {path[:-1] for path in forecast.paths}
    return [" -> ".join(path) for path in forecast.paths if path not in leading]


def live_text(forecast: LiveForecast) -> str:
    now = forecast.now
    parts = [
        clock(forecast.observed),
        f"run {forecast.run}" * (forecast.run > 1),
        f"now {now.action} ({now.probability:.0%})" if now else forecast.state,
        f"({forecast.reason})" if forecast.state == "unknown" else "",
        f"next {_next(forecast.next[0])}" if forecast.next else "",
        f"left {_range(forecast.remaining)}" if forecast.remaining else "",
        *(f"ALERT: {_alert(alert)}" for alert in forecast.alerts),
        f"age {forecast.age:.2f} s" * bool(forecast.age),
    ]
    return "  ".join(filter(None, parts))


def segmentation_text(segmentation: Segmentation) -> str:
    rows = [(s.action, clock(s.start), clock(s.end), f"{s.confidence:.0%}") for s in segmentation.steps]
    table = _table([("Step", "Start", "End", "Confidence"), *rows], 1) if rows else "No step was found."
    return f"{segmentation.video}\n{table}\n"


def doubts_text(segmentations: Sequence[Segmentation]) -> str:
    doubted = sorted(segmentations, key=lambda each: each.confidence)[:_LEAST_SURE_VIDEOS]
    return "Least sure, so check first: " + ", ".join(
        f"{each.video} ({each.confidence:.0%})" for each in doubted
    )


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
    if evaluation.following:
        lines += ["", _following_text(evaluation.following)]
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


def _following_text(following: Following) -> str:
    def cell(name: str, digits: int = 1) -> str:
        return "-" if (figure := following.figures.get(name)) is None else f"{figure:.{digits}f}"

    rows = [
        (
            title,
            cell(name),
            cell(f"blind_{name}"),
            cell(f"{name}_calibration_error", 3),
            cell(f"{name}_in_range"),
        )
        for name, title in {"now": "Now", "next": "Next", "remaining": "Time left"}.items()
    ]
    alerted = sum(map(bool, following.alerts.values()))
    return "\n".join(
        [
            _table([("Live", "Right, %", "Blind, %", "Calibration", "In its range, %"), *rows], 1),
            f"Alerts in {alerted} of {len(following.alerts)} videos.",
            f"Segmentation: accuracy {cell('segment_accuracy')} %, edit score {cell('segment_edit')}, "
            f"F1@50 {cell('segment_f1')}.",
        ]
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
