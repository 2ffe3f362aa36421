"""Grounding DINO with its prompts fixed, scored phrase by phrase."""

import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from kgaa.errors import GraphError
from kgaa.pipeline.detectors.dino_layers import rearrange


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
        masks_of = sys.modules[type(model).__module__].generate_masks_with_special_tokens_and_transfer_map
        masks, positions = masks_of(tokens, model.model.special_tokens)
        with torch.no_grad():
            text = model.model.text_backbone(tokens, masks[:, None], torch.zeros_like(tokens), positions)
        means = torch.zeros(len(prompt.tokens), phrases)
        for position, span in prompt.spans.items():
            means[span, position] = 1 / (span.stop - span.start)
        self.tokens, self.text, self.means = map(nn.Buffer, (tokens, text.last_hidden_state, means))


class _StoredText(nn.Module):
    """In the text encoder's place: it gives the output that was stored for the prompt that is being asked."""

    def __init__(self, prompts: nn.ModuleList) -> None:
        super().__init__()
        self.prompts, self.asked = prompts, 0

    def forward(self, *_: Any, **__: Any) -> SimpleNamespace:
        return SimpleNamespace(last_hidden_state=self.prompts[self.asked].text)


class PromptedGroundingDino(nn.Module):
    def __init__(self, model: Any, tokenizer: Any, phrases: Sequence[str]) -> None:
        """Takes ``model`` over: its text encoder is dropped once the prompts are encoded."""
        super().__init__()
        prompts = split_prompts(tokenizer, phrases, model.config.max_text_len)
        encoded = nn.ModuleList(_EncodedPrompt(model, prompt, len(phrases)) for prompt in prompts)
        model.model.text_backbone = _StoredText(encoded)
        rearrange(model)
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(1, boxes, phrases) scores, each the mean over the phrase's own tokens, and (1, boxes, 4)."""
        scores, boxes, stored = [], [], self.model.model.text_backbone
        for number, prompt in enumerate(stored.prompts):
            stored.asked = number
            output = self.model(pixel_values=pixels, input_ids=prompt.tokens, return_dict=True)
            by_token = output.logits[..., : len(prompt.means), None].float().sigmoid()
            scores.append((by_token * prompt.means).sum(2))  # a matrix product would round to half precision
            boxes.append(output.pred_boxes)
        return torch.cat(scores, 1), torch.cat(boxes, 1)
