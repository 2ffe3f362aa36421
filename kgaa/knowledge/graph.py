"""The knowledge graph (paper, section 3.3)."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from kgaa.knowledge.names import fold
from kgaa.types import Array

Kind = Literal["object", "affordance", "action"]
KINDS: tuple[Kind, ...] = ("object", "affordance", "action")


@dataclass(frozen=True)
class Node:
    """An object, an affordance or an action, with the names of the nodes that it refers to."""

    name: str
    kind: Kind
    aliases: tuple[str, ...] = ()
    prompt: str | None = None
    affordances: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()

    @property
    def phrase(self) -> str:
        """The words with which a detector is asked for this object."""
        return (self.prompt or self.name).replace("_", " ").lower()

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.phrase, *self.aliases, self.name


class Edge(NamedTuple):
    """A step that the search may take, between positions in ``KnowledgeGraph.nodes``."""

    source: int
    relation: Literal["has", "afforded_by", "used_in", "uses"]
    target: int


@dataclass(frozen=True)
class KnowledgeGraph:
    """Objects, what can be done to them, the tools that do it, and the actions that use those."""

    nodes: tuple[Node, ...]

    def __post_init__(self) -> None:
        # The LSTMs read nodes in order, so the order of a file's entries must not survive.
        ordered = sorted(self.nodes, key=lambda node: (KINDS.index(node.kind), fold(node.name)))
        object.__setattr__(self, "nodes", tuple(ordered))

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    def of_kind(self, kind: Kind) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.kind == kind)

    def spellings(self, kind: Kind) -> dict[str, str]:
        """Each name, alias and prompt of one kind of node, with the node's name."""
        return {word: node.name for node in self.of_kind(kind) for word in node.spellings}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {fold(word): position for position, node in enumerate(self.nodes) for word in node.spellings}

    def find(self, name: str) -> int | None:
        """The position of the node that has this name, alias or prompt."""
        return self._positions.get(fold(name))

    def index(self, name: str) -> int:
        """Like ``find``, for a name that must be there."""
        return self._positions[fold(name)]

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Object -> affordance -> tool -> action, and from an action on to all that it uses."""
        return tuple(sorted({edge for node in self.nodes for edge in self._edges_of(node)}))

    def _edges_of(self, node: Node) -> Iterator[Edge]:
        here = self.index(node.name)
        if node.kind == "object":
            yield from (Edge(here, "has", self.index(name)) for name in node.affordances)
        elif node.kind == "affordance":
            yield from (Edge(here, "afforded_by", self.index(name)) for name in node.tools)
        else:
            # An action that needs no tool is reached from its objects.
            yield from (Edge(self.index(name), "used_in", here) for name in node.tools or node.objects)
            yield from (Edge(here, "uses", self.index(name)) for name in node.tools + node.objects)

    def used_by(self, action: str) -> set[int]:
        """An action's node, its objects and tools, and the affordances that join the two."""
        node = self.nodes[self.index(action)]
        offered = {name for thing in node.objects for name in self.nodes[self.index(thing)].affordances}
        joining = {name for name in offered if set(self.nodes[self.index(name)].tools) & set(node.tools)}
        return {self.index(name) for name in (action, *node.objects, *node.tools, *joining)}

    def handled_by(self, actions: Sequence[str]) -> tuple[Array, Array]:
        """Two (actions, nodes) masks: each action's objects, and its tools. An unknown action has none."""
        objects, tools = np.zeros((2, len(actions), len(self)), bool)
        for row, action in enumerate(actions):
            if (position := self.find(action)) is not None:
                objects[row, [self.index(name) for name in self.nodes[position].objects]] = True
                tools[row, [self.index(name) for name in self.nodes[position].tools]] = True
        return objects, tools

    def to_list(self) -> list[dict[str, Any]]:
        """The graph as JSON holds it."""
        return [{key: value for key, value in asdict(node).items() if value} for node in self.nodes]

    @classmethod
    def from_list(cls, nodes: list[dict[str, Any]]) -> Self:
        fields = ({k: tuple(v) if isinstance(v, list) else v for k, v in node.items()} for node in nodes)
        return cls(tuple(Node(**values) for values in fields))  # type: ignore[arg-type]
