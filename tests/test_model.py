import math
from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import kgaa
from kgaa.models.attention import KnowledgeGuidedAttention
from kgaa.models.batch import Batch
from kgaa.models.decoding import Decoder, DecoderSettings
from kgaa.models.evidence import Unseen
from kgaa.models.graph_search import GraphTensors
from kgaa.models.observation import Observation
from kgaa.training.presets import Preset

GRAPH = kgaa.load_graph()
LABELS = ["cut_tomato", "place_tomato_into_bowl", "cut_cheese", "take_cup", "pour_milk", "fry_egg", "SIL"]
TENSORS = GraphTensors.of(GRAPH, GRAPH, LABELS)


def new_model(scrambled=False, rows=20, **changes):
    """``scrambled`` adds noise to the weights, so that R is not the identity and importances vary."""
    torch.manual_seed(0)
    model = (
        Preset({"queries": 5, "rows": rows}, rate=1, **changes).architecture(7, len(GRAPH), 12, True).build()
    )
    if scrambled:
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.core.graph_search.f_i.out.bias.data.zero_()
    return model.eval().requires_grad_(False)


def observation(rows, seeds, seed=0):
    scores = np.zeros(len(GRAPH), np.float32)
    scores[[GRAPH.index(name) for name in seeds]] = 1
    values = np.random.default_rng(seed).random((rows, 12), np.float32)
    return Observation(np.arange(1.0, rows + 1), values, scores, ())


def predict(model, observations):
    batch = Batch.of(observations)
    context = model.search(batch, TENSORS)
    return model(batch, context), context


def copy_attention(ours, theirs):
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key.bias, ours.value.bias])
    theirs.out_proj.load_state_dict(ours.out.state_dict())


def as_torch_layer(layer, size):
    kind = nn.TransformerEncoderLayer if layer.cross_attention is None else nn.TransformerDecoderLayer
    stock = kind(size.width, size.heads, 4 * size.width, batch_first=True).eval()
    copy_attention(layer.self_attention, stock.self_attn)
    if layer.cross_attention is not None:
        copy_attention(layer.cross_attention, stock.multihead_attn)
    stock.linear1, _, stock.linear2 = layer.feed_forward
    for number, norm in enumerate(layer.norms, start=1):
        setattr(stock, f"norm{number}", norm)
    return stock


def test_with_r_the_identity_the_model_is_plain_futr():
    model, seen = new_model(dense=None), [observation(9, ["tomato", "cup"])]
    prediction, context = predict(model, seen)
    assert torch.equal(model.core.f_kg_e(context.vectors, context.counts)[0], torch.eye(16))

    futr, batch = model.core.futr, Batch.of(seen)
    x, q = futr.encoder_input(batch.rows), futr.queries[None]
    for layer in futr.f_e:
        x = as_torch_layer(layer, model.architecture.futr)(x)
    for layer in futr.f_d:
        q = as_torch_layer(layer, model.architecture.futr)(q, x)
    torch.testing.assert_close(prediction.observed, futr.f_obs(x))
    torch.testing.assert_close(prediction.actions, futr.f_act(q))
    assert torch.equal(prediction.actions, model(batch, None).actions)


def test_attention_is_equation_three():
    torch.manual_seed(0)
    attention = KnowledgeGuidedAttention(12, heads=3)
    asking, memory, r = torch.randn(2, 4, 12), torch.randn(2, 6, 12), torch.randn(2, 4, 4)
    q, k, v = attention.query(asking), attention.key(memory), attention.value(memory)
    for video in range(2):
        heads = [
            (q[video, :, h] @ r[video] @ k[video, :, h].T / math.sqrt(4)).softmax(1) @ v[video, :, h]
            for h in (slice(0, 4), slice(4, 8), slice(8, 12))
        ]
        torch.testing.assert_close(
            attention(asking, memory, r, None)[video], attention.out(torch.cat(heads, 1))
        )


@pytest.mark.parametrize(
    ("thing", "step"), [("teabag", "add_teabag"), ("orange", "cut_orange"), ("cereal", "pour_cereals")]
)
def test_the_graph_steers_the_trained_starter_through_r_alone(thing, step):
    """The encoder reads nothing, so the object can reach the queries only through the search and R."""
    model = kgaa.load().model
    seen = model.observer.observe(Unseen(), 5.0, [thing])
    batch = Batch.of([Observation(seen.times, 0 * seen.values, seen.seeds)])
    guided, plain = (
        model.network(batch, context).actions[0].softmax(1)[:, model.labels.index(step)].max()
        for context in (model.network.search(batch, GraphTensors.of(GRAPH, GRAPH, model.labels)), None)
    )
    assert guided > 2 * plain and guided > 0.1


SCRAMBLED = new_model(scrambled=True)
VIDEOS = st.tuples(st.integers(1, 20), st.lists(st.sampled_from(GRAPH.names), max_size=4), st.integers(0, 99))


@given(st.lists(VIDEOS, min_size=2, max_size=5))
def test_a_videos_output_does_not_depend_on_its_batch(videos):
    observations = [observation(*video) for video in videos]
    together, contexts = predict(SCRAMBLED, observations)
    for i, one in enumerate(observations):
        alone, context = predict(SCRAMBLED, [one])
        assert torch.equal(contexts.reached[i], context.reached[0])
        torch.testing.assert_close(together.actions[i], alone.actions[0], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            together.observed[i, : len(one.times)], alone.observed[0], atol=1e-4, rtol=1e-4
        )


def test_tomato_reaches_knife_through_cuttable():
    _, context = predict(new_model(), [observation(2, ["tomato"])])
    steps = [
        int(context.reached[0, GRAPH.index(n)])
        for n in ("tomato", "cuttable", "knife", "cut_tomato", "kettle")
    ]
    assert steps == [0, 1, 2, 3, -1]
    assert context.vectors.shape[1] == (context.reached >= 0).sum()


def test_a_node_below_gamma_is_not_expanded_and_blocks_what_lies_behind_it():
    model = new_model()
    doubt = -10 * nn.functional.one_hot(torch.tensor(GRAPH.index("cuttable")), len(GRAPH))[:, None]
    model.core.graph_search.f_i.register_forward_hook(lambda module, inputs, logits: logits + doubt)
    _, context = predict(model, [observation(2, ["tomato"])])
    assert [int(context.reached[0, GRAPH.index(n)]) for n in ("cuttable", "knife", "servable")] == [-1, -1, 1]


def test_importance_depends_on_the_visual_input():
    (_, first), (_, second) = (predict(SCRAMBLED, [observation(3, ["egg"], seed)]) for seed in (1, 2))
    assert not torch.allclose(first.logits[0, 0], second.logits[0, 0], atol=1e-3)


def test_durations_share_the_time_among_the_steps_before_none():
    prediction, _ = predict(SCRAMBLED, [observation(3, ["egg"])])
    shares = prediction.shares(torch.tensor([[True, True, False, False, False]]))
    assert shares[0, :2].sum() == pytest.approx(1) and shares[0, :2].all() and not shares[0, 2:].any()


def test_the_dense_forecast_does_not_depend_on_its_batch():
    model = new_model(scrambled=True, rows=8)

    def dense(observations):
        prediction, context = predict(model, observations)
        return model.dense(
            Batch.of(observations), context, prediction, TENSORS, torch.full([len(observations)], 30.0)
        )

    seen = [observation(8, ["egg", "cup"], 1), observation(8, [], 2), observation(8, ["tomato"], 3)]
    torch.testing.assert_close(dense(seen), torch.cat([dense([one]) for one in seen]), atol=1e-3, rtol=1e-3)


def test_the_graph_only_baseline_reads_the_seeds_and_not_the_rows():
    model = new_model(scrambled=True, core="graph-only", dense=None)
    egg, other_rows, cup = (
        predict(model, [observation(*video)])[0].actions
        for video in ((4, ["egg"], 1), (9, ["egg"], 2), (4, ["cup"], 1))
    )
    assert torch.equal(egg, other_rows) and not torch.allclose(egg, cup, atol=1e-3)


def test_actions_are_linked_by_their_objects_and_by_their_tools():
    objects, tools = TENSORS.links[:, 0] > 0
    assert objects.nonzero().flatten().tolist() == [1] and tools.nonzero().flatten().tolist() == [2]


def decoder(balance):
    """Action 1 is short, and comes between 0 and 2."""
    usual = np.linspace(0, 1, 11)[:, None] * [45, 5, 45]
    return Decoder(
        np.eye(3, k=1, dtype=bool), np.triu(np.ones((3, 3)), 1), usual, np.zeros(3), DecoderSettings(balance)
    )


def test_a_short_step_of_uncertain_time_is_forecast_once():
    times = np.linspace(0, 1, 200)
    short = 0.25 * np.exp(-(((times - 0.5) / 0.1) ** 2))
    probabilities = np.stack([(1 - short) * (1 - times), short, (1 - short) * times], axis=1)
    probabilities *= np.random.default_rng(0).uniform(0.9, 1.1, probabilities.shape)
    likeliest, balanced = (decoder(balance).path(probabilities, 0.1) for balance in (0, 1))
    assert [action for action, _ in groupby(balanced)] == [0, 1, 2] and 1 not in probabilities.argmax(axis=1)
    assert (balanced == 1).sum() > 2 * (likeliest == 1).sum()


def test_a_forecast_keeps_to_one_activity_and_does_it_once():
    # The activities are 0 then 1, and 2 then 3. Each time's own best guess would give 0, 3, 0 and 1.
    probabilities = np.repeat(
        [[0.6, 0, 0.4, 0], [0, 0.48, 0, 0.52], [0.51, 0.49, 0, 0], [0, 0.6, 0, 0.4]], [60, 10, 10, 60], 0
    )
    follows = np.zeros((4, 4), bool)
    follows[[0, 2], [1, 3]] = True
    path = Decoder(
        follows,
        follows.astype(float),
        np.linspace(0, 1, 11)[:, None] * np.ones(4),
        np.zeros(4),
        DecoderSettings(),
    ).path(probabilities, 0.1)
    assert [action for action, _ in groupby(path)] == [0, 1]
