"""A first graph for any actions: from the kitchen graph where it knows them, else from their words."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kgaa.knowledge.files import load_graph
from kgaa.knowledge.graph import KnowledgeGraph, Node
from kgaa.knowledge.names import fold, is_background, look_up

_MEANS = {"with", "using", "into", "onto", "in", "on", "to", "2"}
"""What follows one of these words is the tool or the vessel."""
_BREAKS = _MEANS | {"and", "from", "of", "for", "at", "under", "over"}
_FILLERS = {"a", "an", "the", "up", "down", "off", "out", "back", "away", "again", "left", "right"}


def draft(actions: Sequence[str]) -> KnowledgeGraph:
    """Each action under its own name, with the objects and affordances that the actions use and no others."""
    drafter = _Drafter(load_graph(), actions)
    return drafter.graph([drafter.action(name) for name in actions])


def unlinked(actions: Sequence[str]) -> tuple[Node, ...]:
    return tuple(Node(name, "action") for name in actions)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


class _Drafter:
    def __init__(self, kitchen: KnowledgeGraph, actions: Sequence[str]) -> None:
        self.kitchen = kitchen
        self.taken = {fold(name) for name in actions}
        self.things = {fold(word): name for word, name in kitchen.spellings("object").items()}
        self.tools_of_verb: dict[str, set[str]] = {}
        for node in kitchen.of_kind("action"):
            for verb in {_words(word)[0] for word in node.spellings}:
                self.tools_of_verb[verb] = self.tools_of_verb.get(verb, set(node.tools)) & set(node.tools)

    def action(self, name: str) -> Node:
        position = self.kitchen.find(name)
        if position is not None and (known := self.kitchen.nodes[position]).kind == "action":
            node = replace(known, name=name, aliases=(known.name, *known.aliases))
        elif is_background(name) or not _words(name):
            node = Node(name, "action")
        else:
            node = self.read(name)
        objects, tools = (
            tuple(sorted({thing for thing in things if fold(thing) not in self.taken}))
            for things in (node.objects, node.tools)
        )
        return replace(node, objects=objects, tools=tools)

    def read(self, name: str) -> Node:
        """``put_bolt_into_bracket`` is a verb, an object and a tool."""
        verb, *words = _words(name)
        phrases: list[tuple[bool, list[str]]] = [(False, [])]
        for word in words:
            if word in _BREAKS:
                phrases.append((word in _MEANS, []))
            elif word not in _FILLERS and not word.isdigit() and len(word) > 1:
                phrases[-1][1].append(word)
        objects = [self.thing(phrase) for is_tool, phrase in phrases if phrase and not is_tool]
        tools = [self.thing(phrase) for is_tool, phrase in phrases if phrase and is_tool]
        if not tools and any(self.kitchen.find(thing) is not None for thing in objects):
            tools = list(self.tools_of_verb.get(verb, ()))
        return Node(name, "action", objects=tuple(objects), tools=tuple(tools))

    def thing(self, words: list[str]) -> str:
        name = "_".join(words)
        return look_up(name, self.things) or self.things.setdefault(fold(name), name)

    def graph(self, actions: list[Node]) -> KnowledgeGraph:
        names = sorted({name for action in actions for name in action.objects + action.tools})
        self.taken |= set(map(fold, names))
        offered: dict[str, set[str]] = {name: set() for name in names}
        tools: dict[str, set[str]] = {}
        for action in actions:
            for name in action.objects if action.tools else ():
                for affordance, joined in self.joining(name, action).items():
                    if joined and fold(affordance) not in self.taken:
                        offered[name].add(affordance)
                        tools.setdefault(affordance, set()).update(joined)
        self.taken |= set(map(fold, tools))
        objects = [replace(self.known(name), affordances=tuple(sorted(offered[name]))) for name in names]
        affordances = [Node(name, "affordance", tools=tuple(sorted(its))) for name, its in tools.items()]
        return KnowledgeGraph(tuple(map(self.without_clashes, [*objects, *affordances, *actions])))

    def known(self, name: str) -> Node:
        position = self.kitchen.find(name)
        node = None if position is None else self.kitchen.nodes[position]
        return node if node and node.kind == "object" else Node(name, "object")

    def joining(self, thing: str, action: Node) -> dict[str, set[str]]:
        """The affordances by which a thing leads to the action's tools: the kitchen's, or else the verb's."""
        theirs = (self.kitchen.nodes[self.kitchen.index(name)] for name in self.known(thing).affordances)
        joined = {node.name: set(node.tools) & set(action.tools) for node in theirs}
        if any(joined.values()) or self.kitchen.find(action.name) is not None:
            return joined
        return {f"can_{_words(action.name)[0]}": set(action.tools) - {thing}}

    def without_clashes(self, node: Node) -> Node:
        """Drop the aliases and the prompt that already mean something."""
        prompt = node.prompt if node.prompt and fold(node.prompt) not in self.taken else None
        aliases = tuple(word for word in node.aliases if fold(word) not in self.taken)
        self.taken.update(map(fold, aliases))
        return replace(node, aliases=aliases, prompt=prompt)
