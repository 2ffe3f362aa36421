"""I3D-R50 with its weights, from RGB bytes to features and class scores."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torchvision.models import ResNet50_Weights
from torchvision.models.video import R3D_18_Weights

from kgaa.pipeline.backbones.architectures.resnet3d import ResNet3D

KINETICS_CLASSES: list[str] = R3D_18_Weights.KINETICS400_V1.meta["categories"]
IMAGENET_CLASSES: list[str] = ResNet50_Weights.IMAGENET1K_V1.meta["categories"]


class I3D(nn.Module):
    def __init__(self, classes: Sequence[str], mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.classes = list(classes)
        with torch.device("meta"):  # the weights are about to be loaded, so skip making random ones
            self.network = ResNet3D(len(classes))
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(3, 1, 1, 1))
        self.deviation = nn.Buffer(255 * torch.tensor(deviation).view(3, 1, 1, 1))

    def load(self, state: Mapping[str, Tensor]) -> "I3D":
        """Take weights in pytorchvideo's layout. Any missing, extra or misshapen tensor is an error."""
        self.network.to_empty(device="cpu").load_state_dict(state, strict=True)
        return self.eval()

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 8, 224, 224, 3) uint8, to (B, 2048) features and (B, classes) probabilities."""
        return self.network((windows.permute(0, 4, 1, 2, 3).float() - self.mean) / self.deviation)


def kinetics_i3d(state: Mapping[str, Tensor]) -> I3D:
    """The network with Meta's Kinetics-400 weights."""
    return I3D(KINETICS_CLASSES, [0.45] * 3, [0.225] * 3).load(state)


def imagenet_i3d(resnet: Mapping[str, Tensor]) -> I3D:
    """The same network with timm's ResNet-50 in the centre time step of each kernel, and zeros around."""
    model = I3D(IMAGENET_CLASSES, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    shapes = {name: tensor.shape for name, tensor in model.network.state_dict().items()}
    state = {_i3d_name(name): tensor for name, tensor in resnet.items()}
    for name, flat in state.items():
        if flat.ndim == 4 and name in shapes:
            state[name] = torch.zeros(shapes[name])
            state[name][:, :, shapes[name][2] // 2] = flat
    return model.load(state)


_BLOCK_OF_LAYER = {"1": 1, "2": 3, "3": 4, "4": 5}  # block 2 pools over time
_PARTS = {"downsample.0": "branch1_conv", "downsample.1": "branch1_norm"} | {
    f"{theirs}{number}": f"branch2.{ours}_{letter}"
    for theirs, ours in (("conv", "conv"), ("bn", "norm"))
    for number, letter in enumerate("abc", start=1)
}
_ENDS = {"conv1": "blocks.0.conv", "bn1": "blocks.0.norm", "fc": "blocks.6.proj"}


def _i3d_name(resnet_name: str) -> str:
    module, _, tensor = resnet_name.rpartition(".")
    if match := re.fullmatch(r"layer([1-4])\.(\d+)\.(.+)", module):
        layer, block, part = match.groups()
        return f"blocks.{_BLOCK_OF_LAYER[layer]}.res_blocks.{block}.{_PARTS.get(part, part)}.{tensor}"
    return f"{_ENDS.get(module, module)}.{tensor}"
