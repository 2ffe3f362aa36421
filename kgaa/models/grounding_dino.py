"""Grounding DINO with its prompts fixed, scored phrase by phrase."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn

from kgaa.errors import GraphError
from kgaa.models.dino_layers import rearrange

_MASKS = "generate_masks_with_special_tokens_and_transfer_map"


class Prompt(NamedTuple):
    tokens: list[int]
    spans: dict[int, slice]
    """The tokens of each phrase in this prompt, by the phrase's position among all phrases."""


def split_prompts(tokenizer: Any, phrases: Sequence[str], max_tokens: int) -> list[Prompt]:
    """``[CLS] cup . frying pan . [SEP]``, in as many prompts as it takes to hold every phrase."""
    stop = tokenizer.convert_tokens_to_ids(".")
    separators = {stop, tokenizer.convert_tokens_to_ids("?")}
    prompts: list[Prompt] = []
    for position, phrase in enumerate(phrases):
        words = tokenizer(phrase, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        words = [token for token in words if token not in separators]
        if not 0 < len(words) <= max_tokens - 3:
            raise GraphError(
                f"the object {phrase[:40]!r} cannot be put in a prompt; give it a short `prompt`"
            )
        if not prompts or len(prompts[-1].tokens) + len(words) + 2 > max_tokens:
            prompts.append(Prompt([tokenizer.cls_token_id], {}))
        tokens, spans = prompts[-1]
        spans[position] = slice(len(tokens), len(tokens) + len(words))
        tokens += [*words, stop]
    return [Prompt([*tokens, tokenizer.sep_token_id], spans) for tokens, spans in prompts]


class _EncodedPrompt(nn.Module):
    """All that depends on a prompt alone, computed once."""

    def __init__(self, model: Any, prompt: Prompt, phrases: int) -> None:
        super().__init__()
        tokens = torch.tensor([prompt.tokens])
        masks, positions = getattr(_source_of(model), _MASKS)(tokens, model.model.special_tokens)
        with torch.no_grad():
            text = model.model.text_backbone(tokens, masks[:, None], torch.zeros_like(tokens), positions)
        means = torch.zeros(len(prompt.tokens), phrases)
        for position, span in prompt.spans.items():
            means[span, position] = 1 / (span.stop - span.start)
        self.tokens, self.masks, self.positions = map(nn.Buffer, (tokens, masks, positions))
        self.text, self.means = nn.Buffer(text.last_hidden_state), nn.Buffer(means)


class PromptedGroundingDino(nn.Module):
    def __init__(self, model: Any, tokenizer: Any, phrases: Sequence[str]) -> None:
        """Takes ``model`` over: its text encoder is dropped once the prompts are encoded."""
        super().__init__()
        prompts = split_prompts(tokenizer, phrases, model.config.max_text_len)
        self.prompts = nn.ModuleList(_EncodedPrompt(model, prompt, len(phrases)) for prompt in prompts)
        model.model.text_backbone = nn.Identity()
        rearrange(model)
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(1, boxes, phrases) scores, each the mean over the phrase's own tokens, and (1, boxes, 4)."""
        scores, boxes = [], []
        prompt: Any
        for prompt in self.prompts:
            with self._asking(prompt):
                output = self.model(pixel_values=pixels, input_ids=prompt.tokens, return_dict=True)
            by_token = output.logits[..., : len(prompt.means), None].float().sigmoid()
            scores.append((by_token * prompt.means).sum(2))  # a matrix product would round to half precision
            boxes.append(output.pred_boxes)
        return torch.cat(scores, 1), torch.cat(boxes, 1)

    @contextmanager
    def _asking(self, prompt: Any) -> Iterator[None]:
        """Feed the model the stored text, and keep it from two operations that OpenVINO cannot convert."""
        text = SimpleNamespace(last_hidden_state=prompt.text)
        with ExitStack() as patches:
            patches.enter_context(
                patch.object(self.model.model.text_backbone, "forward", lambda *_, **__: text)
            )
            if torch.jit.is_tracing():
                masks = prompt.masks, prompt.positions
                patches.enter_context(patch.object(_source_of(self.model), _MASKS, lambda *_, **__: masks))
                patches.enter_context(patch.object(torch.special, "logit", _logit))
            yield


def _source_of(model: Any) -> Any:
    return sys.modules[type(model).__module__]


def _logit(x: Tensor, eps: float = 0.0) -> Tensor:
    x = x.clamp(eps, 1 - eps)
    return torch.log(x / (1 - x))
