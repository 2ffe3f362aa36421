"""The layers of I3D-R50 (Wang et al., 2018), with their tensors named as in pytorchvideo's weight files."""

from torch import Tensor, nn
from torch.nn.functional import max_pool3d, relu

_STAGES = (3, 3, 3), (3, 1, 3, 1), (3, 1, 3, 1, 3, 1), (1, 3, 1)
"""For each residual block of each stage, how many frames its first kernel spans."""
_STEM, _EXPANSION = 64, 4


def _convolution(inputs: int, outputs: int, frames: int = 1, side: int = 1, stride: int = 1) -> nn.Conv3d:
    padding = frames // 2, side // 2, side // 2
    return nn.Conv3d(inputs, outputs, (frames, side, side), (1, stride, stride), padding, bias=False)


class _Stem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm = _convolution(3, _STEM, 5, 7, stride=2), nn.BatchNorm3d(_STEM)

    def forward(self, x: Tensor) -> Tensor:
        return max_pool3d(relu(self.norm(self.conv(x))), (1, 3, 3), (1, 2, 2), (0, 1, 1))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, frames: int, stride: int) -> None:
        super().__init__()
        self.conv_a, self.norm_a = _convolution(inputs, width, frames), nn.BatchNorm3d(width)
        self.conv_b, self.norm_b = _convolution(width, width, side=3, stride=stride), nn.BatchNorm3d(width)
        self.conv_c, self.norm_c = _convolution(width, _EXPANSION * width), nn.BatchNorm3d(_EXPANSION * width)

    def forward(self, x: Tensor) -> Tensor:
        x = relu(self.norm_a(self.conv_a(x)))
        return self.norm_c(self.conv_c(relu(self.norm_b(self.conv_b(x)))))


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, frames: int, stride: int) -> None:
        super().__init__()
        outputs = _EXPANSION * width
        widens = inputs != outputs
        self.branch1_conv = _convolution(inputs, outputs, stride=stride) if widens else nn.Identity()
        self.branch1_norm = nn.BatchNorm3d(outputs) if widens else nn.Identity()
        self.branch2 = _Bottleneck(inputs, width, frames, stride)

    def forward(self, x: Tensor) -> Tensor:
        return relu(self.branch1_norm(self.branch1_conv(x)) + self.branch2(x))


class _Stage(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        width, (first, *others) = _STEM << number, _STAGES[number]
        self.res_blocks = nn.Sequential(
            _Residual(2 * width, width, first, 2) if number else _Residual(_STEM, width, first, 1),
            *(_Residual(_EXPANSION * width, width, frames, 1) for frames in others),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.res_blocks(x)


class _Head(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.proj = nn.Linear(2048, classes)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = x.float().mean(dim=(2, 3, 4))
        return features, self.proj(features).float().softmax(1)


class ResNet3D(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        first, *later = map(_Stage, range(len(_STAGES)))
        self.blocks = nn.Sequential(_Stem(), first, nn.MaxPool3d((2, 1, 1)), *later, _Head(classes))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised (B, 3, frames, height, width), to (B, 2048) features and (B, classes) probabilities."""
        return self.blocks(x)
