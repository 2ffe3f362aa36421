"""Varied timelines, simulated mistakes, and the examples and losses that are made from them."""

from pathlib import Path

import numpy as np
import pytest
import torch

import kgaa
from kgaa.datasets.dataset import Timeline, labels_of
from kgaa.knowledge.drafting import draft, unlinked
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.models.graph_search import GraphTensors
from kgaa.training.augment.corruption import Misrecogniser
from kgaa.training.augment.simulation import Simulator
from kgaa.training.augment.timelines import Variations
from kgaa.training.data import TrainingData
from kgaa.training.examples import ExampleMaker
from kgaa.training.inputs import LABELS, SIMULATED
from kgaa.training.losses import losses
from kgaa.training.presets import Preset
from kgaa.types import Segment

GRAPH = kgaa.load_graph()
TEA = (Segment("take_cup", 0, 4), Segment("add_teabag", 4, 10), Segment("pour_water", 10, 28))
SIZE = Preset().architecture(3, len(GRAPH), None, knowledge=True)


def timelines_of(*orders):
    return [
        Timeline(
            f"v{number}", Path(), tuple(Segment(action, 5 * i, 5 * i + 5) for i, action in enumerate(order))
        )
        for number, order in enumerate(orders)
    ]


def varied_orders(timelines, graph):
    labels, rng = labels_of(timelines), np.random.default_rng(0)
    variations = Variations(timelines, labels, graph)
    return {tuple(labels[c] for c in variations.classes[variations.order(rng)]) for _ in range(300)}


def test_orders_that_everyone_keeps_to_are_not_varied():
    orders = {tuple("abcx"), tuple("bacy"), tuple("bcz")}
    assert varied_orders(timelines_of(*orders, *orders), KnowledgeGraph(unlinked("abcxyz"))) == orders


def test_the_graph_lets_unrelated_steps_change_places_and_keeps_related_ones_together():
    tomato, cheese, lettuce = ((f"cut_{x}", f"place_{x}_into_bowl") for x in ("tomato", "cheese", "lettuce"))
    timelines = timelines_of(tomato + cheese + lettuce, cheese + tomato + lettuce)
    with_graph = varied_orders(timelines, draft(labels_of(timelines)))
    without = varied_orders(timelines, KnowledgeGraph(unlinked(labels_of(timelines))))
    assert lettuce + cheese + tomato in with_graph - without
    assert all(
        order[i : i + 2] in (tomato, cheese, lettuce) for order in with_graph for i in range(0, len(order), 2)
    )


def tea_maker(reads=SIMULATED, **changes):
    data, preset = TrainingData(reads, tuple(step.action for step in TEA), GRAPH), Preset(**changes)
    maker = ExampleMaker(
        [Timeline("tea", Path(), TEA)],
        data,
        preset.architecture(3, len(GRAPH), None, True),
        preset,
        preset.observer(None, timelines_of("a")),
    )
    return maker, maker.variations.original(0), np.random.default_rng(0)


def test_an_example_holds_what_follows_its_cut():
    maker, sequence, rng = tea_maker()
    example = maker.cut(sequence, 8.0, rng)
    assert example.observed.argmax(axis=1).tolist() == [0] + [1] * 7 and example.actions.tolist() == [
        1,
        2,
        3,
        3,
    ]
    assert example.shares == pytest.approx([0.1, 0.9, 0, 0]) and example.length == 28
    assert example.future[[0, -1]].tolist() == [[0, 1, 0], [0, 0, 1]]
    used = {GRAPH.names[node] for node in np.flatnonzero(example.used)}
    assert used >= {"teabag", "steepable", "cup", "kettle", "pour_water"} and "take_cup" not in used


def test_the_published_recipe_looks_half_of_the_video_ahead():
    maker, sequence, rng = tea_maker(LABELS, span=0.5, rate=5, futr={"rows": 100})
    example = maker.cut(sequence, 2.0, rng)
    assert len(example.observed) == 10 and example.shares == pytest.approx([2 / 14, 6 / 14, 6 / 14, 0])


def test_only_its_own_loss_teaches_the_importance_network():
    (maker, sequence, rng), model = tea_maker(), SIZE.build()
    graph = GraphTensors.of(GRAPH, GRAPH, [step.action for step in TEA])
    terms = losses(model, [maker.cut(sequence, 8.0, rng) for _ in range(8)], graph, Preset())
    weight = model.core.graph_search.f_i.out.weight
    for name, term in terms.items():
        (gradient,) = torch.autograd.grad(term, weight, retain_graph=True, allow_unused=True)
        assert (gradient is not None and bool(gradient.any())) == (name == "importance")


def test_a_simulated_recogniser_errs_more_where_there_are_several_activities():
    def right(*orders):
        timelines, rng, times = timelines_of(*orders), np.random.default_rng(0), np.arange(0.5, 18)
        labels = labels_of(timelines)
        graph = KnowledgeGraph(unlinked(labels))
        variations = Variations(timelines, labels, graph)
        misrecognise = Misrecogniser(labels, graph, variations)
        reports = [misrecognise(variations.original(0), 18.0, rng) for _ in range(300)]
        return [r.classes[np.searchsorted(r.bounds, times) - 1] == times // 5 for r in reports]

    one, several = right("abcdef", "abcdef"), right("abcdef", "ghijkl", "mnopqr", "stuvwx")
    assert 0.3 < np.mean(several) < 0.55 < np.mean(one) < 0.8 and np.mean(np.all(several, axis=1)) > 0.05


def test_the_usual_order_stays_usual():
    timelines = timelines_of(*["abc"] * 20, "bac", "acb", "cab", "bca", "cba")
    labels, rng = labels_of(timelines), np.random.default_rng(0)
    variations = Variations(timelines, labels, KnowledgeGraph(unlinked(labels)))
    order, seen = np.arange(3), []
    for _ in range(600):
        order = order[variations.exchange(order, rng)]
        seen.append(tuple(order))
    assert 0.6 < seen.count((0, 1, 2)) / len(seen) < 0.99


def test_simulated_detectors_miss_err_and_often_know_only_coco():
    simulator, rng = Simulator(GRAPH), np.random.default_rng(0)
    seen = [simulator(TEA, 12.0, rng)[0].detected(12.0).nodes for _ in range(400)]

    def share(name):
        return np.mean([name in confirmed for confirmed in seen])

    assert 0.6 < share("cup") < 0.95
    assert 0.15 < share("teabag") < 0.5
    assert 0 < share("fork") < 0.25
