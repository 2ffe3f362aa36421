"""What the user states with ``--objects`` and ``--observed``, in the graph's names."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from kgaa.datasets.annotations.steps import in_order, read_steps
from kgaa.errors import DataError, OptionError
from kgaa.knowledge.graph import Kind, KnowledgeGraph
from kgaa.knowledge.names import fold, is_background, look_up, suggestion
from kgaa.types import Segment, StrPath

Steps = StrPath | Iterable[Segment | tuple[str, float, float]] | None


def stated_objects(objects: str | Iterable[str] | None, graph: KnowledgeGraph) -> list[str]:
    typed = [objects] if isinstance(objects, str) else objects or []
    words = [word.strip() for text in typed for word in text.replace(";", ",").split(",") if word.strip()]
    try:
        return list(dict.fromkeys(_name(word, "object", graph) for word in words))
    except LookupError as error:
        raise OptionError(f"--objects: {error}") from None


def stated_steps(
    observed: Steps, video: Path, graph: KnowledgeGraph, fps: float | None = None, option: str = "observed"
) -> list[Segment]:
    """The steps of a steps file, or of ``(action, start, end)`` values, in order of time.

    The ``truth`` may also have actions that the graph lacks.
    """
    if isinstance(observed, str | PathLike):
        given = [(note.where, note.step) for note in read_steps(Path(observed), video, fps)]
        if not given:
            raise DataError(f"{observed}: it lists no steps; add some, or leave out --{option}")
    else:
        values = (step if isinstance(step, Segment) else Segment(*step) for step in observed or ())
        given = [(f"{option}[{number}]", step) for number, step in enumerate(values)]

    named = []
    for where, step in given:
        if not 0 <= step.start < step.end:
            raise DataError(f"{where}: it runs from {step.start:g} to {step.end:g} s; correct its times")
        if is_background(step.action) and graph.find(step.action) is None:
            continue  # to a model that knows no idle time, it is a gap
        try:
            named.append((where, Segment(_name(step.action, "action", graph), step.start, step.end)))
        except LookupError as error:
            if option != "truth":
                raise DataError(f"{where}: {error}") from None
            named.append((where, step))
    return in_order(named)


def _name(word: str, kind: Kind, graph: KnowledgeGraph) -> str:
    spellings = graph.spellings(kind)
    name = look_up(word, {fold(spelling): name for spelling, name in spellings.items()})
    if name is None:
        hint = suggestion(word, spellings)
        raise LookupError(f"the graph has no {kind} {word!r}{hint}; correct it, or add it with --graph")
    return name
