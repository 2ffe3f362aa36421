"""Why the model forecast what it did: its alternatives, its attention, and what each object changed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from kgaa.models.graph_search import Context
from kgaa.models.kg_futr import Batch
from kgaa.pipeline.forecast import Evidence, Outlook
from kgaa.pipeline.observation import overlaps
from kgaa.pipeline.predictor import Future, Predictor
from kgaa.pipeline.recognition import as_labelled, steps_seen
from kgaa.pipeline.sources import is_feature_file
from kgaa.results import Attention, Box, Explanation, KeyFrame
from kgaa.storage.video.sampling import sample
from kgaa.types import TIME_TOLERANCE, Array, Segment

_PARTS = 200
_KEY_FRAMES, _SHORT_SIDE = 3, 480


def explain(
    clip: Path, outlook: Outlook, truth: Sequence[Segment], predictor: Predictor, decoder: str
) -> Explanation:
    forecast, future, graph = outlook.forecast, outlook.future, predictor.graph
    key_frames = () if is_feature_file(clip) else _key_frames(clip, outlook.evidence, decoder)
    explanation = Explanation(clip, forecast, truth=as_labelled(truth, predictor), key_frames=key_frames)
    if future is None:
        return explanation

    edges = np.linspace(
        forecast.observed, min(forecast.observed + forecast.horizon, future.bounds[-1]), _PARTS + 1
    )
    # The length is held, so that a change is one of steps and not of their estimated scale.
    whole = _over(edges, predictor.future(outlook.observation, future.length, outlook.context))
    importance = {}
    for name in forecast.objects:
        rest = predictor.future(predictor.observer.without(outlook.observation, name), future.length)
        importance[name] = float(abs(whole - _over(edges, rest)).sum(axis=1).mean() / 2)
    return replace(
        explanation,
        seen=steps_seen(outlook, predictor),
        edges=edges,
        chances=dict(zip(predictor.checkpoint.labels, _over(edges, future).T, strict=True)),
        importance=dict(sorted(importance.items(), key=lambda item: -item[1])),
        attention=_attention(outlook, predictor),
        kinds={name: graph.nodes[graph.index(name)].kind for path in forecast.paths for name in path},
    )


def _over(edges: Array, future: Future) -> Array:
    return overlaps(edges, future.bounds[:-1], future.bounds[1:]) @ future.probabilities


def _attention(outlook: Outlook, predictor: Predictor) -> Attention | None:
    network, batch = predictor.network, Batch.of([outlook.observation])
    if not network.size.encoder_layers:
        return None

    size = network.size
    layers = f"f_e.{size.encoder_layers - 1}.self_attention", f"f_d.{size.decoder_layers - 1}.cross_attention"

    def attention(context: Context | None) -> Array:
        found = []
        hooks = [
            layer.register_forward_pre_hook(lambda layer, inputs: found.append(layer.weights(*inputs[:3])[0]))
            for layer in map(network.futr.get_submodule, layers)
        ]
        try:
            network(batch, context)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.cat([found[0].mean(0, keepdim=True), found[1]]).numpy()

    return Attention(np.append(0, outlook.observation.times), attention(outlook.context), attention(None))


def _key_frames(clip: Path, evidence: Evidence, decoder: str) -> tuple[KeyFrame, ...]:
    """Inspected frames that show the most objects between them and lie apart, each with their best boxes."""
    detections, boxes = evidence.detections, {}
    if detections is None:
        times = np.linspace(0, max(evidence.now - 2 * TIME_TOLERANCE, 0), _KEY_FRAMES)
    else:
        names, table = detections.by_frame
        unseen, times = table[:, [names.index(name) for name in detections.confirmed]], np.zeros(0)
        for _ in range(min(_KEY_FRAMES, len(table))):
            apart = abs(detections.inspected[:, None] - times).min(axis=1, initial=evidence.now)
            best = np.argmax((unseen.sum(axis=1) + apart / evidence.now) * (apart > 0))
            unseen, times = unseen * (unseen[best] == 0), np.append(times, detections.inspected[best])
        rows = np.flatnonzero(np.isin(detections.times, times))
        for row in rows[detections.scores[rows].argsort()]:
            if (label := str(detections.labels[row])) in detections.confirmed:
                boxes[detections.times[row], label] = float(detections.scores[row]), detections.boxes[row]

    frames, times = [], np.sort(times)
    with closing(sample(clip, times, decoder)) as pictures:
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
