"""The networks that ``--backbone`` names. A new one is a file here, and a line in ``BACKBONES``."""

import re
from pathlib import Path
from pkgutil import resolve_name

from kgaa.errors import OptionError
from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.stand_ins import default_or_stand_in
from kgaa.settings import Settings
from kgaa.storage.downloads import HUB_NAME

DEFAULT_BACKBONE = "i3d-r50"
BACKBONES = {
    "i3d-r50": "kgaa.pipeline.backbones.i3d:KineticsI3d",
    "i3d-r50-imagenet": "kgaa.pipeline.backbones.i3d:ImagenetI3d",
    "i3d-inception": "kgaa.pipeline.backbones.inception:Inception",
    "i3d-inception-two-stream": "kgaa.pipeline.backbones.inception:TwoStreamInception",
    "dinov2": "kgaa.pipeline.backbones.dinov2:Dinov2",
    "siglip2": "kgaa.pipeline.backbones.siglip2:Siglip2",
}
_ANY_OTHER = "kgaa.pipeline.backbones.image_model:ImageModel"


def canonical(name: str) -> str:
    """One of ``BACKBONES`` in any letter case, or else a Hugging Face name or a folder as it is given."""
    if name.lower() in BACKBONES:
        return name.lower()
    if not (re.fullmatch(HUB_NAME, name) or Path(name).expanduser().is_dir()):
        raise OptionError(
            f"unknown backbone {name!r}; use one of {', '.join(BACKBONES)}, "
            "or a transformers image model's name or folder"
        )
    return name


def kind_of(name: str | None) -> type[Backbone]:
    """A backbone's class, which is known without fetching anything."""
    return kind_named(canonical(name or DEFAULT_BACKBONE))


def kind_named(name: str) -> type[Backbone]:
    """By the name that a recipe has."""
    return resolve_name(BACKBONES.get(name, _ANY_OTHER))


def backbone_for(settings: Settings) -> Backbone:
    """The one that the settings name, with its weights fetched."""
    named = settings.backbone or (DEFAULT_BACKBONE if settings.weights else None)
    return default_or_stand_in(
        "backbone", named, DEFAULT_BACKBONE, lambda name: kind_of(name)(canonical(name), settings)
    )[1]
