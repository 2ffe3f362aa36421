"""A transformers image model with its processor, from RGB bytes to one row."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

_SIDE_WITHOUT_SIZE = 224


def input_size(processor: Any) -> tuple[int, int]:
    """The width and height at which the processor gives a square picture to its model."""
    picture = torch.zeros(3, _SIDE_WITHOUT_SIZE, _SIDE_WITHOUT_SIZE, dtype=torch.uint8)
    pixels = processor(images=picture, return_tensors="pt")["pixel_values"]
    if pixels.shape[:-2] != (1, 3):
        raise ValueError(f"it takes pictures of shape {tuple(pixels.shape[1:])}, not whole frames")
    return pixels.shape[3], pixels.shape[2]


class FrameEncoder(nn.Module):
    """A model with a text tower gives its embedding. Any other gives its patches, pooled to a ``grid``."""

    def __init__(self, model: Any, processor: Any, grid: int) -> None:
        super().__init__()
        self.model, self.processor, self.grid = model, processor, grid
        if hasattr(model, "text_model"):
            model.text_model = None  # it is most of the weights, and would go to the GPU too
        width, height = input_size(processor)
        ramp = torch.arange(height * width * 3).view(1, 1, height, width, 3).byte()
        with torch.no_grad():
            if not torch.allclose(self(ramp)[0], self(ramp)[0], atol=1e-4, equal_nan=True):
                raise ValueError("its output is random, as a masked autoencoder's is")

    def forward(self, windows: Tensor) -> tuple[Tensor]:
        """(B, 1, height, width, 3) uint8, to (B, D) features."""
        pixels = self.processor(
            images=windows[:, 0].permute(0, 3, 1, 2),
            input_data_format="channels_first",
            do_resize=False,
            do_center_crop=False,
            return_tensors="pt",
        )["pixel_values"]
        if hasattr(self.model, "get_image_features"):
            return (self.model.get_image_features(pixel_values=pixels).pooler_output.float().flatten(1),)
        patches = self.model(pixel_values=pixels).last_hidden_state.float()
        if patches.ndim == 3:
            patches = self._as_map(patches, *pixels.shape[2:])
        return (adaptive_avg_pool2d(patches, self.grid).permute(0, 2, 3, 1).flatten(1),)

    @staticmethod
    def _as_map(tokens: Tensor, height: int, width: int) -> Tensor:
        """(B, tokens, D) as (B, D, rows, columns). Class and register tokens come first, and are dropped."""
        side = next(
            side for side in range(1, width + 1) if (height // side) * (width // side) <= tokens.shape[1]
        )
        rows, columns = height // side, width // side
        return tokens[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))
