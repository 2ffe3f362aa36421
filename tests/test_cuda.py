"""Each network on a GPU, against the CPU."""

import pytest
import tiny
import torch
from test_features import cosines

import kgaa

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_CPU = {"device": "cpu", "runtime": "torch"}


@pytest.mark.parametrize("make", [None, tiny.vit, tiny.dinov2_with_registers, tiny.resnet, tiny.siglip])
def test_features_agree_with_the_cpu_and_do_not_depend_on_their_batch(i3d, clip, tmp_path, monkeypatch, make):
    if make:
        monkeypatch.delenv("KGAA_WEIGHTS")
        monkeypatch.setenv("KGAA_BACKBONE", str(make(tmp_path / "net")))
    half = {"device": "cuda", "precision": "fp16"}
    on_gpu = kgaa.extract_features(clip, **half)
    on_cpu = kgaa.extract_features(clip, precision="fp32", **ON_CPU)
    assert cosines(on_gpu.values, on_cpu.values).min() >= 0.995
    early = kgaa.extract_features(clip, until=on_gpu.times[1], cache=tmp_path / "new", **half)
    assert early.values.tolist() == on_gpu.values[:2].tolist()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("make", [tiny.detr, tiny.yolos, tiny.owlv2, tiny.grounding_dino])
def test_detections_agree_with_the_cpu(cache, clip, tmp_path, make, precision):
    (tmp_path / "graph.yaml").write_text("objects:\n  cup:\n  pan:\n")
    options = {"detector": make(tmp_path / "net"), "graph": tmp_path / "graph.yaml", "threshold": 0.05}
    on_gpu = kgaa.detect_objects(clip, device="cuda", precision=precision, **options)
    on_cpu = kgaa.detect_objects(clip, precision="fp32", cache=tmp_path / "other", **ON_CPU, **options)
    assert len(on_gpu) and on_gpu.by_frame[1] == pytest.approx(on_cpu.by_frame[1], abs=0.05)
