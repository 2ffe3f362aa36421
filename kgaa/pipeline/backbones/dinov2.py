"""DINOv2-small (Oquab et al., 2023): its patch tokens, pooled to a 4x4 grid of 384 values each."""

from kgaa.pipeline.backbones.image_model import ImageModel


class Dinov2(ImageModel):
    repository = "facebook/dinov2-small"
    same_scene = 0.42
