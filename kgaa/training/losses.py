"""The paper's three losses (section 3.2), and those of the time remaining and of the importance network."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from kgaa.knowledge.graph import KINDS
from kgaa.models.graph_search import GraphTensors
from kgaa.models.kg_futr import Batch, KgFutr, padded
from kgaa.training.examples import Example

_PADDING = -100
_STRANGERS = 0.3
_GRAPH_ONLY = 0.15
_MISS_COST = 3.0
"""A node that the search misses is lost for good, so one in four is a chance worth expanding."""


def losses(model: KgFutr, examples: Sequence[Example], graph: GraphTensors) -> dict[str, Tensor]:
    """Each loss on a batch, by name. Training minimises their plain sum."""
    device = str(graph.kinds.device)
    observed = padded([example.observed for example in examples], _PADDING).to(device)
    actions, shares, used = (
        padded([getattr(example, name) for example in examples]).to(device)
        for name in ("actions", "shares", "used")
    )
    remaining = torch.tensor([example.remaining for example in examples], device=device)

    batch = Batch.of([example.observation for example in examples], device)
    if model.training and model.size.knowledge:
        batch, graph = _leaning_on_the_graph(batch, graph)
    context = model.search(batch, graph) if model.size.knowledge else None
    prediction = model(batch, context)
    predicted_shares, log_remaining = model.futr.timing(prediction.queries, actions)

    # Most queries answer NONE. Dividing by the number of real steps keeps those from thinning the loss.
    wrong_actions = cross_entropy(prediction.actions.flatten(0, 1), actions.flatten(), reduction="sum")
    terms = {
        "observed": cross_entropy(
            prediction.observed.flatten(0, 1), observed.flatten(), ignore_index=_PADDING
        ),
        "actions": wrong_actions / (actions != model.futr.none).sum(),
        "durations": (predicted_shares - shares).square().sum(1).mean(),
        "remaining": smooth_l1_loss(log_remaining, remaining.log(), beta=0.2),
    }
    if context is not None:
        # The threshold of equation 2 passes no gradient, so f_I learns from this loss alone.
        wrong = binary_cross_entropy_with_logits(
            context.logits,
            used[:, None].expand_as(context.logits).float(),
            reduction="none",
            pos_weight=torch.tensor(_MISS_COST, device=device),
        )
        terms["importance"] = (wrong * context.candidates).sum() / context.candidates.sum().clamp(min=1)
    return terms


def _leaning_on_the_graph(batch: Batch, graph: GraphTensors) -> tuple[Batch, GraphTensors]:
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
    return batch._replace(rows=batch.rows * ~hidden), graph._replace(identities=graph.identities * ~strangers)
