"""Inception-I3D (Carreira and Zisserman, 2017), with its tensors named as in pytorch-i3d's weight files."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, max_pool3d, pad

_MIXED = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
"""Each block's widths, in the order of its six convolutions."""
_POOL_BEFORE = {
    "Conv3d_2b_1x1": ((1, 3, 3), (1, 2, 2)),
    "Mixed_3b": ((1, 3, 3), (1, 2, 2)),
    "Mixed_4b": ((3, 3, 3), (2, 2, 2)),
    "Mixed_5b": ((2, 2, 2), (2, 2, 2)),
}


def _same(x: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> list[int]:
    """TensorFlow's SAME padding: the total along time, height and width. The end gets the larger half."""
    return [max(k - (int(n) % s or s), 0) for n, k, s in zip(x.shape[2:], kernel, stride, strict=True)]


def _pool(x: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> Tensor:
    before = [total // 2 for total in _same(x, kernel, stride)]
    return max_pool3d(x, list(kernel), list(stride), before, ceil_mode=True)


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, kernel // 2 * (stride == 1), bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        if self.conv3d.stride[0] > 1:
            totals = _same(x, self.conv3d.kernel_size, self.conv3d.stride)
            x = pad(x, [side for total in totals[::-1] for side in (total // 2, total - total // 2)])
        return self.bn(self.conv3d(x)).relu()


class _Mixed(nn.Module):
    def __init__(self, inputs: int, b0: int, b1a: int, b1b: int, b2a: int, b2b: int, b3b: int) -> None:
        super().__init__()
        self.b0, self.b1a, self.b2a, self.b3b = (_Unit(inputs, width) for width in (b0, b1a, b2a, b3b))
        self.b1b, self.b2b = _Unit(b1a, b1b, 3), _Unit(b2a, b2b, 3)
        self.width = b0 + b1b + b2b + b3b

    def forward(self, x: Tensor) -> Tensor:
        pooled = _pool(x, (3, 3, 3), (1, 1, 1))
        return torch.cat([self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(pooled)], 1)


class _Stream(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.Conv3d_1a_7x7 = _Unit(channels, 64, 7, 2)
        self.Conv3d_2b_1x1 = _Unit(64, 64)
        self.Conv3d_2c_3x3 = _Unit(64, width := 192, 3)
        for name, widths in _MIXED.items():
            self.add_module(f"Mixed_{name}", block := _Mixed(width, *widths))
            width = block.width
        self.logits = nn.ModuleDict({"conv3d": nn.Conv3d(width, classes, 1)})

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(B, channels, frames, 224, 224) in [-1, 1], to (B, 1024) features and (B, classes) logits."""
        *body, _ = self.named_children()
        for name, layer in body:
            x = layer(_pool(x, *_POOL_BEFORE[name]) if name in _POOL_BEFORE else x)
        features = avg_pool3d(x.float(), (2, 7, 7), 1).mean(dim=(2, 3, 4))
        weight, bias = self.logits["conv3d"].parameters()
        return features, features @ weight.flatten(1).T + bias


class InceptionI3D(nn.Module):
    """The RGB stream, and the flow stream if it is given weights for that too."""

    def __init__(self, classes: Sequence[str], *states: Mapping[str, Tensor]) -> None:
        """Any missing, extra or misshapen tensor is an error."""
        super().__init__()
        self.classes = list(classes)
        with torch.device("meta"):
            self.streams = nn.ModuleList(
                _Stream(channels, len(classes)) for channels in (3, 2)[: len(states)]
            )
        for stream, state in zip(self.streams, states, strict=True):
            stream.to_empty(device="cpu").load_state_dict(state, strict=True)
        self.eval()

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(B, frames, 224, 224, 3 or 5), to 1024 features for each stream and (B, classes) probabilities.

        The channels are RGB from 0 to 255, and then the flow from -1 to 1.
        """
        x = windows.permute(0, 4, 1, 2, 3).float()
        inputs = [x / 127.5 - 1] if len(self.streams) == 1 else [x[:, :3] / 127.5 - 1, x[:, 3:]]
        features, logits = zip(*(f(each) for f, each in zip(self.streams, inputs, strict=True)), strict=True)
        return torch.cat(features, 1), torch.stack(logits).float().sum(0).softmax(1)
