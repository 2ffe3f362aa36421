"""The paper's three losses (section 3.2), and those of the dense head, the time remaining and f_I."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from kgaa.knowledge.graph import KINDS
from kgaa.models.batch import Batch, padded
from kgaa.models.graph_search import GraphTensors
from kgaa.models.network import QUANTILES, DenseNetwork, Network
from kgaa.training.examples import Example
from kgaa.training.presets import Preset

_DENSE = 4.0
"""The dense head makes the forecast, so the queries' losses only guide it."""
_STRANGERS = 0.3
_GRAPH_ONLY = 0.15
_MISS_COST = 3.0
"""A node that the search misses is lost for good, so one in four is a chance worth expanding."""


def losses(
    model: Network, examples: Sequence[Example], graph: GraphTensors, preset: Preset
) -> dict[str, Tensor]:
    """Each weighted loss on a batch, by name. Training minimises their sum."""
    device, classes = str(graph.kinds.device), model.architecture.futr.classes
    observed, actions, shares, future, used = (
        padded([getattr(example, name) for example in examples]).to(device)
        for name in ("observed", "actions", "shares", "future", "used")
    )
    length = torch.tensor(
        [example.length - example.observation.origin for example in examples], device=device
    )

    batch = Batch.of([example.observation for example in examples], device)
    if model.training and model.architecture.search and isinstance(model, DenseNetwork):
        batch, graph = _leaning_on_the_graph(batch, graph, classes)
    context = model.search(batch, graph)
    prediction = model(batch, context)

    steps = actions != classes  # the class after the last is NONE
    asked = (~steps).cumsum(1) <= 1  # the steps, and the first NONE
    misses = (length - batch.now).log()[:, None] - model.log_remaining(batch, context, prediction)
    terms = {
        "actions": cross_entropy(prediction.actions[asked], actions[asked]),
        "durations": (prediction.shares(steps) - shares).square().sum(1).mean(),
        "remaining": 2 * (misses * (misses.new_tensor(QUANTILES) - (misses < 0).float())).mean(),
    }
    if model.has_encoder:
        terms["observed"] = -(observed * prediction.observed.log_softmax(2)).sum() / observed.sum()
    if isinstance(model, DenseNetwork):
        logits = model.dense(batch, context, prediction, graph, length)
        terms["dense"] = -_DENSE * (future.mT * logits.log_softmax(1)).sum(1).mean()
    if context is not None:
        # The threshold of equation 2 passes no gradient, so f_I learns from this loss alone.
        wrong = binary_cross_entropy_with_logits(
            context.logits,
            used[:, None].expand_as(context.logits).float(),
            reduction="none",
            pos_weight=torch.tensor(_MISS_COST, device=device),
        )
        terms["importance"] = (
            preset.importance * (wrong * context.candidates).sum() / context.candidates.sum().clamp(min=1)
        )
    return terms


def _leaning_on_the_graph(batch: Batch, graph: GraphTensors, classes: int) -> tuple[Batch, GraphTensors]:
    """Hide objects from the encoder, which would otherwise learn them all and leave R with nothing to do.

    Some objects become strangers, known by their links alone, as one that a user adds to the graph will be.
    In some examples all objects reach the model through the graph only.
    """
    device = graph.kinds.device
    objects = graph.kinds == KINDS.index("object")
    strangers = objects & (
        torch.rand(len(objects), device=device) < _STRANGERS * torch.rand(1, device=device)
    )
    hidden = strangers | (objects & (torch.rand(len(batch.rows), 1, 1, device=device) < _GRAPH_ONLY))
    columns = hidden.roll(classes, -1)  # a graph begins with its objects; in a row they follow the classes
    return batch._replace(rows=batch.rows * ~columns), graph._replace(
        identities=graph.identities * ~strangers
    )
