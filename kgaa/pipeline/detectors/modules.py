"""Any transformers detector as two modules: from a frame to its input, and from that to boxes.

All of transformers' work is inside them, so once they are converted it need not be imported.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from kgaa.pipeline.detectors.grounding_dino import PromptedGroundingDino

Boxes = tuple[Tensor, Tensor, Tensor]
"""(K,) class numbers, (K,) scores and (K, 4) corners, as shares of the network's input."""


class Preparation(nn.Module):
    """(height, width, 3) uint8 to the network's input, by the model's own processor."""

    def __init__(self, processor: Any, resizes: bool = True) -> None:
        super().__init__()
        self.images = getattr(processor, "image_processor", processor)
        self.options = {} if resizes else {"do_resize": False}

    def forward(self, rgb: Tensor) -> tuple[Tensor]:
        batch = self.images(
            images=rgb, input_data_format="channels_last", return_tensors="pt", **self.options
        )
        return (batch["pixel_values"].contiguous(),)


def detector(model: Any, processor: Any, phrases: Sequence[str]) -> tuple[nn.Module, list[str]]:
    """A module that gives ``Boxes``, and each class's name. No ``phrases`` means the model's own classes."""
    if not phrases:
        names = model.config.id2label
        return _Classifying(model, processor), [names.get(number, "") for number in range(max(names) + 1)]
    if model.config.model_type.endswith("grounding-dino"):
        return _EveryPair(PromptedGroundingDino(model, processor.tokenizer, phrases)), list(phrases)
    text = processor(text=[list(phrases)], images=torch.zeros(3, 64, 64), return_tensors="pt")
    prompt = {name: value for name, value in text.items() if "pixel" not in name}
    return _EveryPair(_Prompted(model, prompt)), list(phrases)


class _Classifying(nn.Module):
    """DETR and its kin. Whether logits mean a softmax or sigmoids is for the processor to say."""

    def __init__(self, model: nn.Module, processor: Any) -> None:
        super().__init__()
        self.model, self.processor = model, processor

    def forward(self, pixels: Tensor) -> Boxes:
        output = self.model(pixel_values=pixels)
        logits = output.logits.float()
        exact = SimpleNamespace(logits=logits, pred_boxes=output.pred_boxes.float())
        (found,) = self.processor.post_process_object_detection(exact, threshold=-1, target_sizes=None)
        # NaN passes no threshold, so the frame would seem empty. The last row, of score 0, shows it.
        last = {
            "labels": logits.new_zeros(1).long(),
            "scores": 0 * logits.sum()[None],
            "boxes": logits.new_zeros(1, 4),
        }
        labels, scores, boxes = (torch.cat([found[name], row]) for name, row in last.items())
        return labels, scores, boxes


class _EveryPair(nn.Module):
    """From a score for each box and phrase to a row for each such pair."""

    def __init__(self, scoring: nn.Module) -> None:
        super().__init__()
        self.scoring = scoring

    def forward(self, pixels: Tensor) -> Boxes:
        (scores,), (boxes,) = self.scoring(pixels)
        phrases = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        corners = box_convert(boxes.float(), "cxcywh", "xyxy")[:, None].expand(*scores.shape, 4)
        return phrases.flatten(), scores.flatten(), corners.flatten(0, 1)


class _Prompted(nn.Module):
    """OWL and OmDet, which score each box against each phrase themselves."""

    def __init__(self, model: nn.Module, text: dict[str, Tensor]) -> None:
        super().__init__()
        self.model = model
        for name, tensor in text.items():
            self.register_buffer(name, tensor)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.model(pixel_values=pixels, **dict(self.named_buffers(recurse=False)))
        if "decoder_class_logits" in output:
            return output.decoder_class_logits.sigmoid(), output.decoder_coord_logits
        return output.logits.sigmoid(), output.pred_boxes
