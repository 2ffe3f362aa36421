"""A whole backbone in one file. conftest.py has its one line. Most tests run on it, with I3D's windows."""

from kgaa.pipeline.backbones.backbone import Backbone
from kgaa.pipeline.backbones.i3d import WINDOW, TrailingWindows


class Tiny(Backbone):
    weights = "seed 0"

    def __init__(self, name, settings):
        self.name = name

    def windows(self, rate, fps):
        return TrailingWindows(float(rate or 1 / WINDOW))

    def module(self):
        import torch

        class Network(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Buffer(
                    torch.randn(8 * 7 * 7 * 3, 64, generator=torch.Generator().manual_seed(0))
                )

            def forward(self, windows):
                rows = (windows[:, :, 16::32, 16::32].flatten(1) / 255 - 0.4) @ self.weight / 20
                return rows, rows[:, :2].softmax(1)

        return Network(), ["yoga", "juggling"]
