import toy
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.knowledge.drafting import draft
from kgaa.knowledge.names import fold
from kgaa.knowledge.parsing import parse_graph


def node(graph, name):
    return graph.nodes[graph.index(name)]


def test_a_new_domain_is_read_from_its_words():
    graph = draft(["Pick up the bolt", "tighten_bolt_with_torque_wrench", "putBolts2tray", "step 7"])
    tighten = node(graph, "tighten_bolt_with_torque_wrench")
    assert (tighten.objects, tighten.tools) == (("bolt",), ("torque_wrench",))
    assert node(graph, "bolt").affordances == ("can_put", "can_tighten")
    assert node(graph, "can_put").tools == ("tray",) and node(graph, "Pick up the bolt").objects == ("bolt",)
    assert [thing.name for thing in graph.of_kind("object")] == ["bolt", "torque_wrench", "tray"]


def test_kitchen_words_bring_their_links_and_aliases():
    graph = draft(["Cut Tomato", "chop_onions"])
    assert {"tomato", "cuttable", "knife"} <= {graph.names[at] for at in graph.used_by("Cut Tomato")}
    assert "knife" in node(graph, "chop_onions").tools and node(graph, "cleaver").name == "knife"
    assert graph.find("kettle") is None


WORDS = st.sampled_from(
    [
        "cut",
        "tea",
        "cup",
        "mug",
        "with",
        "knife",
        "cuttable",
        "no",
        "SIL",
        "idle",
        "2",
        "é",
        "a,b",
        "#:",
        "can",
    ]
)
LABELS = st.lists(
    st.lists(WORDS, min_size=1, max_size=4).map("_".join), min_size=1, max_size=8, unique_by=fold
)


@given(LABELS)
def test_any_vocabulary_gives_a_graph_that_reads_back(labels):
    graph = draft(labels)
    assert [node(graph, label).name for label in labels] == labels and len(graph.of_kind("action")) == len(
        labels
    )
    assert parse_graph(kgaa.graph_text(graph).encode(), "draft")[0] == graph


def test_the_command_writes_the_graph_that_training_uses_and_overwrites_nothing(tmp_path, run, briefly):
    dataset, file = toy.mstcn(tmp_path / "data"), tmp_path / "graph.yaml"
    assert (
        run("graph", "draft", dataset, "--out", file).exit_code == run("graph", "check", file).exit_code == 0
    )
    assert file.read_text() == run("graph", "draft", dataset).stdout
    assert kgaa.load_graph(file) == kgaa.train(dataset, tmp_path / "m", fps=2, epochs=1).graph
    assert run("graph", "draft", dataset, "--out", file).exit_code != 0
