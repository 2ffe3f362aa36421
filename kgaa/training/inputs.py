"""The kinds of ``--input``: what a model learns to read. Only training tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kgaa.datasets.dataset import Timeline
from kgaa.models.recognisers import PRETRAINED_WEIGHT


@dataclass(frozen=True)
class Input:
    name: str
    about: str
    """The note that its models' forecasts carry."""
    recogniser: dict[str, Any] | None = None
    """As the checkpoint holds it, unless it is learnt."""
    recorded: bool = False
    """It learns from the features and objects of real videos."""
    simulated: bool = False
    """It learns from made-up detections and class scores, for users' short clips."""
    mistaken: bool = True
    """What it reads may be wrong."""


FEATURES = Input(
    "features",
    "Trained on {videos} labelled videos. It knows their {actions} actions and no others.",
    recorded=True,
)
LABELS = Input(
    "labels",
    "Trained on timelines alone. It reads the steps given with --observed, not the picture.",
    mistaken=False,
)
NOISY_LABELS = Input(
    "noisy-labels", "Trained on timelines with simulated mistakes. It reads the steps given with --observed."
)
SIMULATED = Input(
    "sightings",
    "Trained on timelines with simulated detections. Accuracy on raw video is not measured.",
    {"kind": "aliases", "weight": PRETRAINED_WEIGHT},
    simulated=True,
)
INPUTS = {each.name: each for each in (FEATURES, LABELS, NOISY_LABELS, SIMULATED)}


def input_for(name: str | None, timelines: Sequence[Timeline]) -> Input:
    return INPUTS[name] if name else FEATURES if any(t.video or t.features for t in timelines) else LABELS
