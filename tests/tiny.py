"""The real networks' code with random weights, small enough for tests."""

import string
from unittest import mock

import torch
import transformers as hf

SMALL = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
}
CLASSES = {0: "person", 1: "Wine Glass", 2: "cup", 3: "cooking egg"}


def i3d_r50():
    """pytorchvideo's own. Importing it scripts losses that are not used, and newer torch cannot script."""
    with mock.patch("torch.jit.script", lambda function: function, create=True):
        from pytorchvideo.models import hub
    return hub.i3d_r50()


def meta_checkpoint(path, seed=0):
    """Dense random weights in the layout of Meta's I3D_8x8_R50.pyth."""
    torch.manual_seed(seed)
    network = i3d_r50()
    for name, parameter in network.named_parameters():
        if name.endswith("norm_c.weight"):  # these start at zero, which would switch every block off
            parameter.data.fill_(0.2)
    content = {
        "epoch": 196,
        "model_state": network.state_dict(),
        "optimizer_state": {"state": {}},
        "cfg": "A: 1",
    }
    torch.save(content, path)
    return path


def detr(folder, sees="cup"):
    """A DETR that reports one class in every picture, with a score that depends on the picture."""
    torch.manual_seed(0)
    backbone = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    config = hf.DetrConfig(backbone_config=backbone, num_queries=3, id2label=CLASSES, init_std=0.2, **SMALL)
    model = hf.DetrForObjectDetection(config)
    model.class_labels_classifier.weight.data *= 0.2
    model.class_labels_classifier.bias.data[list(CLASSES.values()).index(sees)] = 3
    model.save_pretrained(folder)
    hf.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 128}).save_pretrained(folder)
    return folder


def letter_tokenizer():
    """BERT's tokenizer and special ids with one token a letter, so that prompts get long quickly."""
    words = [f"[unused{number}]" for number in range(1100)]
    special = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    for number, word in (special | dict(enumerate(letters, start=1030))).items():
        words[number] = word
    return hf.BertTokenizer(vocab={word: number for number, word in enumerate(words)})


def grounding_dino(folder):
    torch.manual_seed(0)
    backbone = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    text = hf.BertConfig(
        vocab_size=1100, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    config = hf.GroundingDinoConfig(backbone_config=backbone, text_config=text, num_queries=20, **SMALL)
    model = hf.GroundingDinoForObjectDetection(config)
    model.model.decoder.layer_norm.weight.data *= 0.2  # keeps the scores away from 0 and 1
    model.save_pretrained(folder)
    images = hf.GroundingDinoImageProcessor(size={"shortest_edge": 224, "longest_edge": 400})
    hf.GroundingDinoProcessor(images, letter_tokenizer()).save_pretrained(folder)
    return folder


def yolos(folder):
    torch.manual_seed(0)
    config = hf.YolosConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        image_size=[64, 96],
        num_detection_tokens=5,
        id2label=CLASSES,
        initializer_range=0.2,
    )
    model = hf.YolosForObjectDetection(config)
    model.class_labels_classifier.layers[-1].bias.data[2] = 3
    model.save_pretrained(folder)
    hf.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 128}).save_pretrained(folder)
    return folder


def owlv2(folder):
    torch.manual_seed(0)
    tower = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    pieces = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    vocabulary = {
        word: number for number, word in enumerate(["!", *pieces, "<|startoftext|>", "<|endoftext|>"])
    }
    config = hf.Owlv2Config(
        text_config={**tower, "vocab_size": len(vocabulary), "bos_token_id": 53, "eos_token_id": 54},
        vision_config={**tower, "image_size": 64, "patch_size": 16},
        projection_dim=32,
    )
    model = hf.Owlv2ForObjectDetection(config)
    for head in (model.class_head, model.box_head):
        for parameter in head.parameters():
            parameter.data.normal_(0, 0.1)
    model.save_pretrained(folder)
    tokenizer = hf.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    hf.Owlv2Processor(hf.Owlv2ImageProcessor(size={"height": 64, "width": 64}), tokenizer).save_pretrained(
        folder
    )
    return folder


TOWER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
PATCHES = {"image_size": 64, "patch_size": 8, "initializer_range": 0.2}


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def vit(folder):
    """A classifier, whose file has no pooler."""
    torch.manual_seed(0)
    model = hf.ViTForImageClassification(hf.ViTConfig(**TOWER, **PATCHES))
    return saved(folder, model, hf.ViTImageProcessor(size={"height": 64, "width": 64}))


def dinov2_with_registers(folder):
    """Its processor would crop the picture."""
    torch.manual_seed(0)
    model = hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**TOWER, **PATCHES))
    return saved(folder, model, hf.BitImageProcessor(size={"shortest_edge": 80}, crop_size=64))


def resnet(folder):
    torch.manual_seed(0)
    model = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]))
    return saved(folder, model, hf.ConvNextImageProcessor(size={"shortest_edge": 64}))


def siglip(folder):
    torch.manual_seed(0)
    text = {
        **TOWER,
        "vocab_size": 1100,
        "max_position_embeddings": 16,
        "bos_token_id": 101,
        "eos_token_id": 102,
    }
    config = hf.SiglipConfig(text_config=text, vision_config={**TOWER, "image_size": 64, "patch_size": 8})
    images = hf.SiglipImageProcessor(size={"height": 64, "width": 64})
    return saved(folder, hf.SiglipModel(config), images, letter_tokenizer())
