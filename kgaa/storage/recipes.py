"""A recipe as files hold it.

Format 1 has a sentence in place of the typed fields. Cache entries are named by that form, so the sentences
here never change. A recipe that format 1 never had keeps its typed fields there.
"""

import re
from dataclasses import asdict, replace
from typing import Any

from kgaa.types import Recipe

_CROP: dict[str, float | str] = {"short_side": 256, "crop": 224}
_CENTRED = "21 frames at {fps:.5g} fps around each row, short side 256, centre crop 224"
_SENTENCES: dict[str, dict[str, float | str]] = {
    "8 frames at 3.75 fps, short side 256, centre crop 224": {"frames": 8, "frame_rate": 3.75, **_CROP},
    _CENTRED: {"centred_frames": 21, **_CROP},
    f"{_CENTRED}, TV-L1 flow": {"centred_frames": 21, **_CROP, "flow": "TV-L1"},
    "the model's own processor, 100 boxes a frame down to 0.05": {"boxes": 100, "lowest_score": 0.05},
}


def recipe_from(stored: dict[str, Any]) -> Recipe:
    """The inverse of ``dataclasses.asdict``, after JSON."""
    return replace(Recipe(**stored), prompt=tuple(stored["prompt"]))


def cache_form(recipe: Recipe) -> dict[str, Any]:
    sentence = next((text for text, fields in _SENTENCES.items() if fields == recipe.preprocessing), None)
    typed = recipe.preprocessing | ({"fps": recipe.fps} if recipe.fps else {})
    form = {name: getattr(recipe, name) for name in ("model", "weights", "rate", "window", "prompt")}
    return form | {"preprocessing": sentence.format(fps=recipe.fps) if sentence else typed}


def upgraded_recipe(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 as format 2."""
    sentence, fps = stored["preprocessing"], round(1 / (stored["window"] or 1), 9)
    if match := re.fullmatch(r"(\d+) values a row, as in (.+)", sentence, re.DOTALL):
        typed: dict[str, Any] = {"preprocessing": {}, "width": int(match[1]), "sample": match[2]}
    else:
        text = {text.format(fps=fps): text for text in _SENTENCES}[sentence]
        typed = {"preprocessing": _SENTENCES[text]}
        typed |= {"fps": fps, "lookahead": 10 / fps} if text.startswith(_CENTRED) else {}
    return asdict(Recipe(**stored | typed))
