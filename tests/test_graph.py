import pytest
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

import kgaa
from kgaa.errors import GraphError
from kgaa.knowledge.files import KITCHEN
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.knowledge.parsing import parse_graph

SMALL = """\
objects:
  tomato:
    affordances: [cuttable]
    aliases: [love apple]
  knife:
affordances:
  cuttable: {tools: [knife]}
actions:
  cut_tomato: {tools: [knife], objects: [tomato]}
"""


def problems(text):
    return [(p.line, p.column, p.message) for p in parse_graph(text.encode(), "g.yaml")[1]]


def test_edges_run_from_object_to_affordance_to_tool_to_action():
    graph, found = parse_graph(SMALL.encode(), "g.yaml")
    assert not found
    assert {(graph.names[a], relation, graph.names[b]) for a, relation, b in graph.edges} == {
        ("tomato", "has", "cuttable"),
        ("cuttable", "afforded_by", "knife"),
        ("knife", "used_in", "cut_tomato"),
        ("cut_tomato", "uses", "knife"),
        ("cut_tomato", "uses", "tomato"),
    }
    assert graph.used_by("cut_tomato") == set(range(4))
    assert KnowledgeGraph.from_list(graph.to_list()) == graph


@pytest.mark.parametrize(
    ("old", "new", "line", "column", "words"),
    [
        ("[cuttable]", "[cutable]", 3, 19, "no affordance 'cutable' (did you mean 'cuttable'?)"),
        ("objects: [tomato]", "objects: [cuttable]", 9, 42, "is an affordance, but an object belongs"),
        ("aliases:", "alias:", 4, 5, "did you mean 'aliases'"),
        ("[love apple]", "[Knife]", 4, 15, "already means the object 'knife' (line 5)"),
        ("  knife:\n", "  knife:\n  Tomato:\n", 6, 3, "already means the object 'tomato' (line 2)"),
        ("    aliases: [love apple]", "    affordances: []", 4, 5, "given twice"),
        ("  knife:\n", "  knife: sharp\n", 5, 10, "must be a mapping"),
        ("[love apple]", "[{a: b}]", 4, 15, "expected a name"),
        ("[love apple]", "[love apple", 5, 8, "from line 4"),
        ("actions:", "version: 2\nactions:", 8, 10, "upgrade"),
        ("  knife:\n", "  knife:\n  brick:\n", 6, 3, "linked to nothing"),
        ("cuttable: {tools: [knife]}", "cuttable:", 7, 3, "no tool affords"),
    ],
)
def test_each_mistake_is_named_with_its_place(old, new, line, column, words):
    ((at_line, at_column, message),) = problems(SMALL.replace(old, new))
    assert (at_line, at_column) == (line, column) and words in message


def test_check_lists_all_mistakes_and_loading_stops_at_them(run, tmp_path):
    path = tmp_path / "g.yaml"
    path.write_text(SMALL.replace("[knife]", "[knive]"))
    result = run("graph", "check", path)
    assert result.exit_code == 1
    assert [line.split(": ")[0] for line in result.stdout.splitlines()] == [f"{path}:7:22", f"{path}:9:24"]
    with pytest.raises(GraphError, match=r"g\.yaml:7:22: .*1 more"):
        kgaa.load_graph(path)


@pytest.mark.parametrize(
    "saved",
    [
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        SMALL.replace("objects:", "Objects:").replace("[knife]", "Knife").encode(),
        SMALL.replace("objects: [tomato]", "objects: Love-Apple").encode(),
        (SMALL[SMALL.index("\nactions") :] + SMALL[: SMALL.index("\nactions")]).encode(),
    ],
)
def test_a_graph_is_the_same_however_it_is_typed(saved):
    assert parse_graph(saved, "g.yaml") == parse_graph(SMALL.encode(), "g.yaml")


@given(st.integers(0, len(SMALL)), st.integers(0, 12), st.text("[]{}:,-&*!?#'\n aé", max_size=4))
def test_any_edit_gives_a_graph_or_an_error(start, length, typed):
    graph, found = parse_graph((SMALL[:start] + typed + SMALL[start + length :]).encode(), "g.yaml")
    assert (graph is None) == any(problem.is_error for problem in found)


def test_a_graph_past_the_limit_is_refused():
    ((_, _, message),) = problems("objects: [" + ", ".join(f"o{n}" for n in range(2001)) + "]")
    assert "limit is 2000" in message


def test_the_kitchen_graph_is_clean_and_knows_cocos_kitchen_objects(run):
    result = run("graph", "check")
    assert result.exit_code == 0 and result.stdout.startswith(f"{KITCHEN}: no mistakes")
    graph = kgaa.load_graph()
    known = {
        n for n in FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"] if graph.find(n) is not None
    }
    assert known >= {"cup", "bowl", "spoon", "knife", "fork", "wine glass", "orange", "oven", "refrigerator"}
    assert not known & {"person", "bench", "chair", "dining table"}
