"""Any transformers detector as a module from pixels to two tensors, and those tensors as boxes."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from kgaa.models.grounding_dino import PromptedGroundingDino
from kgaa.types import Array


class Detector:
    """What goes on around the network. ``phrases`` is empty for a model with classes of its own."""

    def __init__(self, family: str, processor: Any, phrases: Sequence[str]) -> None:
        self._family, self._processor, self._phrases = family, processor, list(phrases)
        self._images = processor.image_processor if phrases else processor

    def network(self, model: Any) -> tuple[nn.Module, list[str]]:
        """The module to run, and the name of each class number."""
        if not self._phrases:
            names = model.config.id2label
            return _Classifying(model), [names.get(number, "") for number in range(max(names) + 1)]
        if self._family.endswith("grounding-dino"):
            return PromptedGroundingDino(model, self._processor.tokenizer, self._phrases), self._phrases
        text = self._processor(text=[self._phrases], images=torch.zeros(3, 64, 64), return_tensors="pt")
        return _Prompted(
            model, {name: value for name, value in text.items() if "pixel" not in name}
        ), self._phrases

    def pixels(self, rgb: Array) -> Array:
        """The network's input, made by the model's own processor."""
        batch = self._images(images=rgb, input_data_format="channels_last", return_tensors="pt")
        return batch["pixel_values"].contiguous().numpy()

    def boxes(
        self, outputs: Sequence[Array], height: int, width: int, floor: float
    ) -> tuple[Array, Array, Array]:
        """The class numbers, scores and corners in pixels of whatever scores above ``floor``."""
        scores, boxes = map(torch.from_numpy, outputs)
        if self._phrases:
            box, labels = torch.nonzero(scores[0] > floor, as_tuple=True)
            # OWLv2 pads the picture to a square.
            size = [max(height, width)] * 2 if self._family == "owlv2" else [width, height]
            corners = box_convert(boxes[0, box], "cxcywh", "xyxy") * torch.tensor(size * 2)
            found = {"labels": labels, "scores": scores[0, box, labels], "boxes": corners}
        else:
            (found,) = self._images.post_process_object_detection(
                SimpleNamespace(logits=scores, pred_boxes=boxes),
                threshold=floor,
                target_sizes=[(height, width)],
            )
        inside = found["boxes"].numpy().clip(0, [width, height] * 2)
        return found["labels"].numpy(), found["scores"].numpy(), inside


class _Classifying(nn.Module):
    """DETR and its kin. Whether logits mean a softmax or sigmoids is for the processor to say."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.model(pixel_values=pixels)
        return output.logits, output.pred_boxes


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
