"""The fast runtimes give plain torch's numbers, and give way when they do not."""

import logging
import threading
from collections import Counter

import media
import numpy as np
import pytest
import skimage.data
import torch
import transformers as hf
from transformers.models.grounding_dino import modeling_grounding_dino as published

import kgaa
from kgaa.errors import ModelError, OptionError
from kgaa.pipeline.detectors.detector import Detector
from kgaa.pipeline.detectors.dino_layers import DeformableSampler, FusionAttention
from kgaa.pipeline.prefetch import in_order
from kgaa.privacy import quiet_openvino
from kgaa.runtime import networks, openvino_runtime
from kgaa.runtime.export import exported
from kgaa.runtime.int8 import CONVOLUTIONS, TRANSFORMER
from kgaa.runtime.mixed_precision import Halved, halve
from kgaa.runtime.networks import Pretrained
from kgaa.runtime.targets import Target
from kgaa.runtime.torch_runtime import torch_runner
from kgaa.settings import settings_from

needs_bf16 = pytest.mark.skipif(not openvino_runtime.has_bf16(), reason="needs bf16 instructions")


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.function = torch.nn.Linear(64, 64), function

    def forward(self, x):
        return (self.function(self.linear, x),)


def pretrained(function, tmp_path, tolerance=0, precision="auto", runtime=None, **options):
    def agree(ours, plain):
        return abs(ours[0] - plain[0]).max() < tolerance

    settings = settings_from(cache=tmp_path, device="cpu", precision=precision, runtime=runtime)
    return Pretrained("the net", str(tmp_path), lambda: (Module(function), []), agree, settings, **options)


X = np.random.default_rng(0).random((64, 64), np.float32)
PICTURE = media.numbered(5)


@needs_bf16
@pytest.mark.parametrize(
    ("tolerance", "chosen"),
    [(0.1, Target("cpu", "bf16", True)), (1e-5, Target("cpu", "fp32", True)), (-1, Target("cpu", "fp32"))],
)
def test_a_trial_keeps_the_fastest_target_that_agrees_and_is_held_once(tmp_path, caplog, tolerance, chosen):
    model, later = (pretrained(lambda linear, x: linear(x), tmp_path, tolerance) for _ in range(2))
    assert model.verdict is None
    assert model.target_for([PICTURE], lambda _: X) == model.verdict == later.verdict == chosen
    assert caplog.text.count("strays from plain fp32") == model.targets.index(chosen)
    assert pretrained(None, tmp_path, precision="bf16").verdict == Target("cpu", "bf16", True)


class Convolutions(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = (
            torch.nn.Conv3d(3, 16, 3, bias=False),
            torch.nn.Conv3d(16, 16, 3, bias=False),
        )

    def forward(self, windows):
        return (self.second(self.first(windows.permute(0, 4, 1, 2, 3) / 255).relu()),)


@needs_bf16
@pytest.mark.parametrize(("tolerance", "chosen"), [(0.2, "int8"), (0.012, "bf16")])
def test_int8_is_tried_on_its_dimmest_window_and_never_gets_a_dimmer_one(tmp_path, tolerance, chosen):
    def error(ours, plain):
        return np.linalg.norm(ours[0] - plain[0]) / np.linalg.norm(plain[0])

    model = Pretrained(
        *("the net", str(tmp_path), lambda: (Convolutions(), []), lambda *both: error(*both) < tolerance),
        settings_from(cache=tmp_path, device="cpu"),
        int8=CONVOLUTIONS,
    )
    bright = np.random.default_rng(0).integers(256, size=(1, 5, 32, 32, 3), dtype=np.uint8)
    int8, dark, plain = model.targets[0], bright // 64, model.plain(model.targets[-1]).run
    assert model.target_for([bright], np.asarray).precision == chosen
    assert error(model.network(bright, int8).run(bright), plain(bright)) < 0.012
    assert error(model.network(dark, int8).run(dark), plain(dark)) < 0.012
    assert error(model.network(bright, int8).run(dark), plain(dark)) > 0.1


class Tokens(torch.nn.Module):
    """Residual layers on patches. One channel is far larger than the others, as in a trained transformer."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.patches = torch.nn.Conv2d(3, 64, 8, stride=8)
        self.layers = torch.nn.ModuleList(
            torch.nn.Sequential(torch.nn.LayerNorm(64), torch.nn.Linear(64, 64)) for _ in range(8)
        )
        for norm, linear in self.layers:
            norm.weight.data[0], norm.bias.data[0], linear.weight.data[:, 0] = 100, 1000, 1e-3

    def forward(self, windows):
        tokens = self.patches(windows[:, 0].permute(0, 3, 1, 2) / 255).flatten(2).transpose(1, 2)
        for layer in self.layers:
            tokens = tokens + layer(tokens)
        return (tokens,)


FRAME = skimage.data.coffee()[None, None, 100:228, 200:328].copy()


def test_a_transformer_bears_a_large_channel_in_int8():
    """The rounding is simulated in fp32, so that any processor can check it."""
    model, core = exported(Tokens(), FRAME), quiet_openvino().Core()
    simulated = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": False}
    plain = core.compile_model(model, "CPU", simulated)(FRAME)[0]
    TRANSFORMER.apply(model, core, FRAME.shape)
    error = np.linalg.norm(core.compile_model(model, "CPU", simulated)(FRAME)[0] - plain)
    assert 1e-3 < error / np.linalg.norm(plain - plain.mean(axis=1)) < 0.025


def test_an_image_model_halves_only_its_later_products_and_leaves_those_in_int8():
    model = exported(Tokens(), FRAME)
    TRANSFORMER.apply(model, quiet_openvino().Core(), FRAME.shape)
    halve(model, Halved.PRODUCTS)
    kinds = Counter(
        (node.get_type_name(), node.get_element_type().get_type_name()) for node in model.get_ops()
    )
    assert {name for name, precision in kinds if precision == "bf16"} == {"Convert", "MatMul"}
    assert (kinds["MatMul", "bf16"], kinds["MatMul", "f32"]) == (4 + 4, 4)  # with a mixing for each in int8


def test_calls_overlap_and_their_results_keep_their_order():
    both = threading.Barrier(2, timeout=10)
    calls = (lambda number=number: (both.wait(), number)[1] for number in range(20))
    assert list(in_order(calls, 2)) == list(range(20))


@needs_bf16
def test_a_network_in_mixed_precision_keeps_its_box_arithmetic_in_fp32(tmp_path):
    def moved(linear, x):
        return linear((x + linear(x).sigmoid() / 1e6 - x) * 1000) + 100 * x

    model = pretrained(moved, tmp_path, halved=Halved.LAYERS)
    (half,), (full,) = (
        model.network(X, Target("cpu", each, each == "bf16")).run(X) for each in ("bf16", "fp32")
    )
    assert 1e-5 < abs(half - full).max() < 0.01


def test_a_failed_conversion_is_told_on_every_run_and_never_becomes_the_verdict(
    tmp_path, caplog, monkeypatch
):
    def leaving_torch(_, x):
        return torch.from_numpy(2 * x.numpy()) + x

    caplog.set_level(logging.INFO, "kgaa")
    for run in range(2):
        monkeypatch.setattr(networks, "_loaded", type(networks._loaded)())
        caplog.clear()
        model = pretrained(leaving_torch, tmp_path, 1, runtime="auto")
        assert model.verdict is None and (target := model.target_for([PICTURE], lambda _: X)) == Target(
            "cpu", "fp32"
        )
        assert model.network(X, target).run(X + 1)[0] == pytest.approx(3 * (X + 1))
        assert "OpenVINO cannot run the net" in caplog.text and ("Converting" in caplog.text) == (run == 0)
    with pytest.raises(ModelError, match=r"OpenVINO cannot run the net.*--runtime torch"):
        pretrained(leaving_torch, tmp_path, 1, runtime="openvino").target_for([PICTURE], lambda _: X)


@pytest.mark.parametrize(
    "function",
    [
        lambda _, x: torch.cummax(x, 1)[0] + torch.cummin(x, dim=0)[0],
        lambda _, x: torch.special.logit(x, eps=0.1) * torch.isin((9 * x).long(), torch.tensor([2, 7])),
        lambda linear, x: linear(x).mT,
    ],
)
def test_operations_that_openvino_lacks_are_rewritten(tmp_path, function):
    model, level = pretrained(function, tmp_path, runtime="openvino"), logging.root.level
    (ours,), (plain,) = (model.network(X, Target("cpu", "fp32", each)).run(1 - X) for each in (True, False))
    assert ours == pytest.approx(plain, abs=1e-5) and logging.root.level == level


@pytest.mark.parametrize("colour", [(0, 0, 0), (0, 0, 255)])
@pytest.mark.parametrize(
    "stage", [kgaa.extract_features, kgaa.detect_objects, lambda clip: list(kgaa.load().watch(clip))]
)
def test_no_trial_is_held_on_a_blank_frame(cache, tmp_path, monkeypatch, stage, colour):
    tried, blank = [], [np.full_like(PICTURE, colour)] * 50
    monkeypatch.setattr(
        Pretrained,
        "verdict",
        property(lambda model: model.targets[-1] if model.name in dict(tried) else None),
    )
    monkeypatch.setattr(
        Pretrained, "_trial", lambda model, example: tried.append((model.name, example)) or model.verdict
    )
    stage(media.write_video(tmp_path / "blank.mp4", blank, 1))
    assert not tried
    stage(media.write_video(tmp_path / "late.mp4", [*blank, *[PICTURE] * 5], 1))
    assert tried and all(len(np.unique(example)) > 3 for _, example in tried)


def test_after_running_out_of_memory_batches_are_smaller():
    sizes = []

    def short_of_memory(_, x):
        sizes.append(len(x))
        if len(x) > room:
            raise torch.OutOfMemoryError
        return 2 * x

    run, room = torch_runner(Module(short_of_memory), Target("cpu", "fp32")), 3
    assert run(X[:8])[0].tolist() == run(X[:8])[0].tolist() == (2 * X[:8]).tolist()
    assert sizes == [8, 4] + [2] * 8
    room = 0
    with pytest.raises(OptionError, match="out of memory"):
        run(X[:8])


def test_detections_agree_unless_an_object_clearly_changes_sides(shared):
    detector = Detector(settings_from(detector=shared / "detr"), kgaa.load_graph())

    def agree(*scores):
        return detector.agree(*((np.arange(2), np.array(each), None) for each in scores))

    assert agree([0.9, 0.1], [0.7, 0.3]) and agree([0.51, 0], [0.49, 0])
    assert not agree([0.6, 0], [0.45, 0]) and not agree([0.9, 0], [0, 0.9]) and not agree([np.nan, 0], [0, 0])


def test_a_detector_that_gives_nan_is_not_taken_for_an_empty_scene(cache, clip, shared, tmp_path):
    model = hf.DetrForObjectDetection.from_pretrained(shared / "detr")
    model.class_labels_classifier.bias.data[0] = torch.nan
    model.save_pretrained(tmp_path / "broken")
    hf.AutoImageProcessor.from_pretrained(shared / "detr").save_pretrained(tmp_path / "broken")
    with pytest.raises(ModelError, match="NaN"):
        kgaa.detect_objects(clip, detector=tmp_path / "broken")


def test_rows_that_were_made_in_fp32_serve_the_default(cache, clip):
    exact = kgaa.detect_objects(clip, precision="fp32")
    (outcome,) = kgaa.detect_all(clip)
    assert outcome.computed == 0 and outcome.value.scores.tolist() == exact.scores.tolist()


@torch.no_grad()
def test_the_rearranged_layers_give_the_published_numbers():
    torch.manual_seed(0)
    layer = published.GroundingDinoBiMultiHeadAttention(
        hf.GroundingDinoConfig(d_model=32, encoder_ffn_dim=96)
    )
    vision, text = 4 * torch.randn(1, 50, 32), 4 * torch.randn(1, 7, 32)
    for ours, theirs in zip(FusionAttention(layer)(vision, text), layer.eval()(vision, text), strict=True):
        torch.testing.assert_close(ours[0], theirs[0])

    places, weights = 1.4 * torch.rand(1, 9, 3, 2, 4, 2) - 0.2, torch.rand(1, 9, 3, 2, 4)
    inputs = torch.randn(1, 41, 3, 8), None, [(5, 7), (2, 3)], None, places, weights, 0
    torch.testing.assert_close(
        DeformableSampler()(*inputs), published.MultiScaleDeformableAttention()(*inputs)
    )
