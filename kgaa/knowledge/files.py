"""Graph files: the kitchen graph that ships with kgaa, and the user's own."""

from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from kgaa.errors import GraphError, cause
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.parsing import FORMAT_VERSION, Problem, parse_graph

KITCHEN = Path(__file__).with_name("kitchen.yaml")
MAX_BYTES = 1_000_000

GraphSource = KnowledgeGraph | str | PathLike[str] | None


def check_graph(path: str | PathLike[str] | None = None) -> list[Problem]:
    """Every mistake in a graph file (by default the kitchen graph), in order."""
    return _read(Path(path or KITCHEN))[1]


def load_graph(source: GraphSource = None) -> KnowledgeGraph:
    """Read a graph file, by default the kitchen graph. A graph is returned as it is."""
    if isinstance(source, KnowledgeGraph):
        return source
    graph, problems = _read(Path(source or KITCHEN))
    if graph is None:
        more = f" ({len(problems) - 1} more; `kgaa graph check` lists them)" if problems[1:] else ""
        raise GraphError(f"{problems[0]}{more}")
    return graph


def _read(path: Path) -> tuple[KnowledgeGraph | None, list[Problem]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise GraphError(f"{path}: a graph file may be at most {MAX_BYTES:,} bytes; check the path")
        return parse_graph(path.read_bytes(), str(path))
    except OSError as error:
        raise GraphError(f"{path}: cannot read the graph ({cause(error)}); check the path") from error


def graph_text(graph: KnowledgeGraph) -> str:
    """The graph as a file that ``load_graph`` reads back."""
    sections: dict[str, Any] = {"version": FORMAT_VERSION}
    for node in graph.to_list():
        name, kind = node.pop("name"), node.pop("kind")
        sections.setdefault(f"{kind}s", {})[name] = {
            key: list(value) if isinstance(value, tuple) else value for key, value in node.items()
        }
    return yaml.safe_dump(sections, default_flow_style=None, sort_keys=False, allow_unicode=True, width=110)
