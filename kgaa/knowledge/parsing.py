"""Reads a graph's YAML, and finds every mistake in it with its line and column."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from kgaa.errors import cause
from kgaa.knowledge.graph import Kind, KnowledgeGraph, Node
from kgaa.knowledge.names import fold, is_background, suggestion

FORMAT_VERSION = 1
MAX_NODES = 2000

_SECTIONS: dict[str, Kind] = {"objects": "object", "affordances": "affordance", "actions": "action"}
_FIELDS: dict[Kind, tuple[str, ...]] = {
    "object": ("affordances", "aliases", "prompt"),
    "affordance": ("tools", "aliases"),
    "action": ("tools", "objects", "aliases"),
}
_REFERS_TO: dict[str, Kind] = {"affordances": "affordance", "tools": "object", "objects": "object"}


@dataclass(frozen=True, order=True)
class Problem:
    """A mistake in a graph file. A warning leaves the graph usable; an error does not."""

    file: str
    line: int
    column: int
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        level = "error" if self.is_error else "warning"
        return f"{self.file}:{self.line}:{self.column}: {level}: {self.message}"


@dataclass
class _Entry:
    """A node as it is written, before its references are followed."""

    name: yaml.ScalarNode
    kind: Kind
    fields: dict[str, list[yaml.ScalarNode]] = field(default_factory=dict)


def parse_graph(source: bytes, file: str) -> tuple[KnowledgeGraph | None, list[Problem]]:
    """The graph, unless the file has errors, and the file's problems in order."""
    parser = _Parser(file)
    graph = parser.parse(source)
    return graph, sorted(parser.problems)


def _is_empty(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


class _Parser:
    """Works on YAML's syntax tree, which keeps positions and repeated keys, and leaves ``no`` a word."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self.owners: dict[str, _Entry] = {}

    def report(self, mark: Any, message: str, is_error: bool = True) -> None:
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        self.problems.append(Problem(self.file, line, column, message, is_error))

    def parse(self, source: bytes) -> KnowledgeGraph | None:
        try:
            root = yaml.compose(source, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            begun = (
                f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            )
            self.report(error.problem_mark, f"this is not valid YAML: {error.problem}{begun}")
            return None
        except (yaml.YAMLError, RecursionError) as error:
            self.report(None, f"this is not YAML saved as UTF-8: {cause(error)}")
            return None

        entries = list(self.entries(root)) if root else []
        if len(entries) > MAX_NODES:
            self.report(None, f"the graph has {len(entries)} nodes; the limit is {MAX_NODES}")
            return None
        if not entries and not self.problems:
            self.report(None, "the graph is empty; list its objects, affordances and actions")
        self.claim_names(entries)
        graph = KnowledgeGraph(tuple(self.node(entry) for entry in entries))
        if self.problems:
            return None
        self.warn_of_dead_ends(graph, entries)
        return graph

    def pairs(self, node: yaml.Node, what: str, known: tuple[str, ...]) -> Iterator[tuple[str, yaml.Node]]:
        """The keys and values of a mapping whose keys come from a fixed set."""
        if _is_empty(node):
            return
        if not isinstance(node, yaml.MappingNode):
            self.report(node.start_mark, f"{what} must be a mapping with the keys {', '.join(known)}")
            return
        seen = set()
        for key, value in node.value:
            word = key.value if isinstance(key, yaml.ScalarNode) else "..."
            if fold(word) not in known:
                hint = suggestion(word, known) or f"; use {', '.join(known)}"
                self.report(key.start_mark, f"unknown key {word!r} in {what}{hint}")
            else:
                if fold(word) in seen:
                    self.report(key.start_mark, f"{word!r} is given twice in {what}; merge the two")
                seen.add(fold(word))
                yield fold(word), value

    def words(self, node: yaml.Node) -> list[yaml.ScalarNode]:
        """One name, a list of names, or names with commas between them."""
        items = [] if _is_empty(node) else node.value if isinstance(node, yaml.SequenceNode) else [node]
        words = []
        for item in items:
            if not isinstance(item, yaml.ScalarNode) or not fold(item.value.replace(",", "")):
                self.report(item.start_mark, "expected a name here")
                continue
            parts = filter(None, map(str.strip, item.value.split(",")))
            words += [yaml.ScalarNode(item.tag, part, item.start_mark) for part in parts]
        return words

    def entries(self, root: yaml.Node) -> Iterator[_Entry]:
        for section, body in self.pairs(root, "the file", ("version", *_SECTIONS)):
            if section == "version":
                if body.value != str(FORMAT_VERSION):
                    self.report(body.start_mark, f"this kgaa reads version {FORMAT_VERSION}; upgrade it")
                continue
            kind = _SECTIONS[section]
            if not isinstance(body, yaml.MappingNode):
                yield from (_Entry(name, kind) for name in self.words(body))
                continue
            for key, value in body.value:
                pairs = self.pairs(value, f"the {kind} {key.value!r}", _FIELDS[kind])
                fields = {name: self.words(words) for name, words in pairs}
                names = self.words(key)
                if kind == "action" and names and isinstance(key, yaml.ScalarNode):
                    names = [key]  # labels come from the user's data, commas and all
                yield from (_Entry(name, kind, fields) for name in names)

    def claim_names(self, entries: list[_Entry]) -> None:
        """Every name, alias and prompt must mean one node."""
        claims = [(entry.name, entry) for entry in entries]
        for key in ("aliases", "prompt"):
            claims += [(word, entry) for entry in entries for word in entry.fields.get(key, [])]
        for word, entry in claims:
            owner = self.owners.setdefault(fold(word.value), entry)
            if owner is not entry:
                where = f"the {owner.kind} {owner.name.value!r} (line {owner.name.start_mark.line + 1})"
                self.report(word.start_mark, f"{word.value!r} already means {where}; rename or remove one")

    def node(self, entry: _Entry) -> Node:
        prompt = entry.fields.get("prompt", [])
        if len(prompt) > 1:
            self.report(prompt[1].start_mark, "an object has one prompt; make the others aliases")
        links = {
            key: tuple(sorted({self.follow(word, kind) for word in entry.fields.get(key, [])}))
            for key, kind in _REFERS_TO.items()
        }
        aliases = tuple(word.value for word in entry.fields.get("aliases", []))
        return Node(entry.name.value, entry.kind, aliases, prompt[0].value if prompt else None, **links)

    def follow(self, word: yaml.ScalarNode, kind: Kind) -> str:
        """The name of the node that a reference means."""
        target = self.owners.get(fold(word.value))
        if target is None:
            known = {entry.name.value for entry in self.owners.values() if entry.kind == kind}
            hint = suggestion(word.value, known) or f"; add it under {kind}s"
            self.report(word.start_mark, f"there is no {kind} {word.value!r}{hint}")
        elif target.kind != kind:
            self.report(word.start_mark, f"{word.value!r} is an {target.kind}, but an {kind} belongs here")
        return target.name.value if target else word.value

    def warn_of_dead_ends(self, graph: KnowledgeGraph, entries: list[_Entry]) -> None:
        sources = {edge.source for edge in graph.edges}
        targets = {edge.target for edge in graph.edges}
        for entry in entries:
            name, position = entry.name.value, graph.index(entry.name.value)
            if entry.kind == "affordance" and position not in sources:
                message = f"no tool affords {name!r}; list its tools"
            elif entry.kind == "affordance" and position not in targets:
                message = f"no object is {name!r}; add it to an object's affordances"
            elif position not in sources and position not in targets and not is_background(name):
                message = f"the {entry.kind} {name!r} is linked to nothing"
            else:
                continue
            self.report(entry.name.start_mark, message, is_error=False)
