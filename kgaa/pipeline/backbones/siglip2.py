"""SigLIP 2 (Tschannen et al., 2025): its pooled embedding, and the text encoder that shares its space."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from kgaa.errors import OptionError
from kgaa.pipeline.backbones.backbone import TextEncoder
from kgaa.pipeline.backbones.image_model import ImageModel
from kgaa.runtime.int8 import TRANSFORMER
from kgaa.types import Array

_BATCH = 32


class Siglip2(ImageModel):
    repository = "google/siglip2-base-patch16-224"
    int8, cells = TRANSFORMER, 1

    def text_encoder(self) -> TextEncoder:
        """It was trained on lower-case text without punctuation, padded to its full length."""
        import torch

        model, tokenizer = self._folder.model("AutoModel"), self._folder.load("AutoTokenizer")
        length = model.config.text_config.max_position_embeddings

        def encode(phrases: Sequence[str]) -> Array:
            plain = [" ".join(_words(phrase)) for phrase in phrases]
            tokens = tokenizer(plain, padding="max_length", max_length=length)["input_ids"]
            if long := next(
                (text for text, own in zip(phrases, tokens, strict=True) if len(own) > length), None
            ):
                raise OptionError(
                    f"the phrase {long[:40]!r} is over the limit of {length} tokens; shorten it"
                )
            with torch.inference_mode():
                parts = torch.tensor(tokens).split(_BATCH)
                return np.concatenate(
                    [model.get_text_features(input_ids=part).pooler_output for part in parts]
                )

        return encode


def _words(phrase: str) -> list[str]:
    """Hyphens and underscores part words, as they do in an action's name."""
    spaced = re.sub(r"[_-]", " ", phrase.lower())
    return "".join(letter for letter in spaced if not unicodedata.category(letter).startswith("P")).split()
