"""Checkpoints of earlier formats as today's. Each module takes one format to the next.

Their values are the ones that those models run with, so they never follow a change of today's defaults.
"""

from typing import Any

from kgaa.storage.migrations import from_1, from_2
from kgaa.types import Tensors

_UPGRADES = from_1.upgraded, from_2.upgraded


def upgraded_checkpoint(stored: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    for upgrade in _UPGRADES[stored["format"] - 1 :]:
        stored, tensors = upgrade(stored, tensors)
    return stored, tensors
