"""Why the model forecast what it did: its alternatives, its attention, and what each object changed."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from kgaa.models.batch import Batch
from kgaa.models.evidence import overlaps
from kgaa.models.graph_search import Context
from kgaa.models.model import Model
from kgaa.models.observation import Observation
from kgaa.models.prediction import Future
from kgaa.pipeline.clips import RecordedClip
from kgaa.pipeline.feature_files import is_feature_file
from kgaa.pipeline.forecast import Horizon
from kgaa.results import Attention, Box, Explanation, KeyFrame
from kgaa.types import TIME_TOLERANCE, Array
from kgaa.video.sampling import sample

_PARTS = 200
_KEY_FRAMES, _SHORT_SIDE = 3, 480


def explain(
    explanation: Explanation, observation: Observation, model: Model, horizon: Horizon
) -> Explanation:
    """Add the reasons for its forecast, if it has one."""
    forecast, graph = explanation.forecast, model.graph
    explanation = replace(explanation, seen=tuple(observation.past))
    if forecast.reason:
        return explanation

    context = model.search(observation)
    future = model.outlook(observation, horizon.end(observation), context).future
    edges = np.linspace(
        forecast.observed, min(forecast.observed + forecast.horizon, future.bounds[-1]), _PARTS + 1
    )
    # The length is held, so that a change is one of steps and not of their estimated scale.
    whole = _over(edges, model.outlook(observation, future.end, context).future)
    importance = {}
    for name in forecast.objects:
        rest = model.outlook(model.observer.without(observation, name), future.end).future
        importance[name] = float(abs(whole - _over(edges, rest)).sum(axis=1).mean() / 2)
    return replace(
        explanation,
        edges=edges,
        chances=dict(zip(model.labels, _over(edges, future).T, strict=True)),
        importance=dict(sorted(importance.items(), key=lambda item: -item[1])),
        attention=_attention(observation, context, model),
        kinds={name: graph.nodes[graph.index(name)].kind for path in forecast.paths for name in path},
    )


def _over(edges: Array, future: Future) -> Array:
    return overlaps(edges, future.bounds[:-1], future.bounds[1:]) @ future.probabilities


def _attention(observation: Observation, guiding: Context | None, model: Model) -> Attention | None:
    network, batch = model.network, Batch.of([observation])
    if not network.has_encoder:
        return None

    size = network.architecture.futr
    layers = f"f_e.{size.encoder_layers - 1}.self_attention", f"f_d.{size.decoder_layers - 1}.cross_attention"

    def attention(context: Context | None) -> Array:
        found = []
        hooks = [
            layer.register_forward_pre_hook(lambda layer, inputs: found.append(layer.weights(*inputs[:3])[0]))
            for layer in map(network.core.futr.get_submodule, layers)
        ]
        try:
            network(batch, context)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.cat([found[0].mean(0, keepdim=True), found[1]]).numpy()

    return Attention(
        observation.origin + np.append(0, observation.times), attention(guiding), attention(None)
    )


def key_frames(
    path: Path, clip: RecordedClip, observation: Observation, decoder: str
) -> tuple[KeyFrame, ...]:
    """Inspected frames that show the most objects between them and lie apart, each with their best boxes."""
    if is_feature_file(path):
        return ()
    detected, boxes = observation.detected, {}
    if detected is None:
        times = np.linspace(0, max(observation.now - 2 * TIME_TOLERANCE, 0), _KEY_FRAMES)
    else:
        detections = clip.detections(observation.now).between(min(detected.instants, default=0), np.inf)
        unseen, times = detected.scores, np.zeros(0)
        for _ in range(min(_KEY_FRAMES, len(unseen))):
            apart = abs(detections.inspected[:, None] - times).min(axis=1, initial=observation.now)
            best = np.argmax((unseen.sum(axis=1) + apart / observation.now) * (apart > 0))
            unseen, times = unseen * (unseen[best] == 0), np.append(times, detections.inspected[best])
        rows = np.flatnonzero(np.isin(detections.times, times))
        for row in rows[detections.scores[rows].argsort()]:
            if (label := str(detections.labels[row])) in detected.nodes:
                boxes[detections.times[row], label] = float(detections.scores[row]), detections.boxes[row]

    frames, times = [], np.sort(times)
    with closing(sample(path, times, decoder)) as pictures:
        for seconds, picture in zip(times.tolist(), pictures, strict=True):
            height, width, _ = (rgb := picture(None)).shape
            own = tuple(
                Box(label, score, tuple((corners / (width, height, width, height)).tolist()))
                for (time, label), (score, corners) in boxes.items()
                if time == seconds
            )
            frames.append(
                KeyFrame(seconds, picture(_SHORT_SIDE) if min(height, width) > _SHORT_SIDE else rgb, own)
            )
    return tuple(frames)
