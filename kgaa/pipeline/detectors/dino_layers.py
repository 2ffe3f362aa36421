"""Two of Grounding DINO's layers, rearranged to give the same numbers with less work."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import grid_sample


class FusionAttention(nn.Module):
    """Attention between one picture and one prompt, in both directions.

    The published layer widens each of some 20,000 picture tokens three times. Matrix products associate,
    so here those projections are applied on the side of the prompt, which has at most 256.
    """

    def __init__(self, published: Any) -> None:
        super().__init__()
        self.published = published

    def forward(self, vision: Tensor, text: Tensor, **_padding: Any) -> tuple[tuple[Tensor, None], ...]:
        layer, picture, words = self.published, vision[0], text[0]
        heads = layer.num_heads, layer.head_dim

        def by_head(projection: nn.Linear) -> Tensor:
            return projection(words).unflatten(1, heads).transpose(0, 1)

        keys = layer.scale * by_head(layer.text_proj)
        offsets = keys @ layer.vision_proj.bias.view(*heads, 1)
        keys = (keys @ layer.vision_proj.weight.unflatten(0, heads)).flatten(0, 1)
        values = by_head(layer.values_text_proj) @ layer.out_vision_proj.weight.T.unflatten(0, heads)

        scores = picture @ keys.T
        to_words = (scores + offsets.flatten()).unflatten(1, (heads[0], -1)).softmax(2).flatten(1)
        for_picture = to_words @ values.flatten(0, 1) + layer.out_vision_proj.bias

        pooled = (scores.T.softmax(1) @ picture).unflatten(0, (heads[0], -1))
        widened = pooled @ layer.values_vision_proj.weight.unflatten(0, heads).transpose(1, 2)
        for_words = layer.out_text_proj(widened.transpose(0, 1).flatten(1) + layer.values_vision_proj.bias)
        return (for_picture[None], None), (for_words[None], None)


class DeformableSampler(nn.Module):
    """Deformable attention's weighted sum, added up level by level.

    The published layer first stacks every sample, which is 340 MB in each encoder layer.
    """

    def forward(
        self,
        value: Tensor,
        _sizes: Tensor,
        sizes: Sequence[tuple[int, int]],
        _starts: Tensor,
        places: Tensor,
        weights: Tensor,
        _step: int,
    ) -> Tensor:
        """``value`` is (1, tokens, heads, width), and ``weights`` (1, queries, heads, levels, points)."""
        maps = value[0].permute(1, 2, 0).float().split([height * width for height, width in sizes], 2)
        grids = (2 * places[0] - 1).permute(2, 1, 3, 0, 4)
        shares = weights[0].permute(2, 1, 3, 0)[:, :, None]
        total: Any = 0
        for picture, size, grid, share in zip(maps, sizes, grids, shares, strict=True):
            total = total + share * grid_sample(picture.unflatten(2, size), grid, align_corners=False)
        return total.sum(2).permute(2, 0, 1).flatten(1)[None]


def rearrange(model: Any) -> None:
    """Put these layers in a transformers Grounding DINO. It then takes one picture at a time."""
    for layer in model.model.encoder.layers:
        layer.fusion_layer.attn = FusionAttention(layer.fusion_layer.attn)
        layer.deformable_layer.self_attn.attn = DeformableSampler()
    for layer in model.model.decoder.layers:
        layer.encoder_attn.attn = DeformableSampler()
