import shutil

import media
import numpy as np
import pytest
import tiny
import torch

import kgaa
from kgaa.errors import ModelError, OptionError
from kgaa.pipeline.backbones.i3d import WINDOW, TrailingWindows
from kgaa.runtime import networks, openvino_runtime


def stock_features(weights, clip, features):
    """pytorchvideo's network in plain fp32, called as its tutorial calls it."""
    network = tiny.i3d_r50().eval()
    network.load_state_dict(torch.load(weights)["model_state"])
    pooled = []
    network.blocks[-1].pool.register_forward_hook(
        lambda module, inputs, output: pooled.append(output.flatten(1))
    )
    pixels = torch.from_numpy(
        np.stack(list(TrailingWindows().read(clip, np.round(features.times * 1e6).astype(int), "pyav")))
    )
    with torch.no_grad():
        logits = network((pixels.permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225)
    return pooled[0].numpy(), logits.softmax(1).numpy()


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_metas_layout_loads_and_the_fast_path_agrees_with_plain_fp32(i3d, clip, shared):
    fast, exact = kgaa.extract_features(clip), kgaa.extract_features(clip, precision="fp32")
    values, scores = stock_features(i3d, clip, fast)
    assert fast.values.shape == (3, 2048) and fast.recipe.model == "i3d-r50"
    assert fast.times == pytest.approx([WINDOW, 2 * WINDOW, 5])
    assert cosines(fast.values, values).min() >= 0.995
    assert exact.values == pytest.approx(values, rel=1e-3, abs=1e-3)
    assert exact.class_scores == pytest.approx(scores, abs=1e-4)
    assert exact.classes[59] == "clean and jerk"
    assert any((shared / "models").glob("*.h5"))


@pytest.mark.parametrize(
    "change", [lambda s: s.pop("blocks.6.proj.bias"), lambda s: s.update(extra=torch.ones(1))]
)
def test_weights_load_strictly(i3d, clip, tmp_path, change):
    content = torch.load(i3d)
    change(content["model_state"])
    torch.save(content, tmp_path / "other.pyth")
    with pytest.raises(ModelError, match=r"other\.pyth: these are not weights of i3d-r50"):
        kgaa.extract_features(clip, weights=tmp_path / "other.pyth")


def test_a_weights_file_runs_no_code(i3d, clip, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"model_state": Trap()}, tmp_path / "trap.pyth")
    with pytest.raises(ModelError, match="other than plain weights"):
        kgaa.extract_features(clip, weights=tmp_path / "trap.pyth")
    assert not (tmp_path / "ran").exists()


def test_without_openvino_torch_runs_with_a_notice(cache, clip, tmp_path, monkeypatch, caplog):
    fast = kgaa.extract_features(clip, until=1, precision="fp32")
    monkeypatch.setattr(openvino_runtime, "_core", lambda: None)
    monkeypatch.setattr(networks, "_loaded", type(networks._loaded)())
    plain = kgaa.extract_features(clip, until=1, cache=tmp_path / "other", runtime="auto")
    assert plain.values == pytest.approx(fast.values, rel=1e-3, abs=1e-3)
    assert "plain torch" in caplog.text


def frames_in(clip, until, rate=1 / WINDOW):
    """The frame numbers in each window. The centre crop leaves the bars of bits 3 to 6."""
    cropped = TrailingWindows().read(clip, TrailingWindows(rate).ends(until), "pyav")
    return [
        [sum(1 << bit for bit in range(4) if picture[60, 48 + 43 * bit, 1] > 128) for picture in w]
        for w in cropped
    ]


def test_windows_lie_side_by_side_and_the_last_ends_at_until(tmp_path):
    clip = media.write_video(tmp_path / "a.mp4", (media.numbered(n % 16 << 3) for n in range(19)), fps="15/4")
    assert frames_in(clip, 3.2) == [list(range(8)), list(range(4, 12))]
    assert frames_in(clip, 0.8) == [[0, 0, 0, 0, 0, 0, 1, 2]]
    assert frames_in(clip, 3.2, rate=3.75)[-2:] == [list(range(3, 11)), list(range(4, 12))]


def test_three_frames_give_one_row(cache, tmp_path):
    features = kgaa.extract_features(media.counting(tmp_path / "short.mp4", 0.1, fps=30))
    assert features.values.shape == (1, 64) and features.times == pytest.approx([0.1])


def test_exports_are_d_by_t_and_equal_names_stay_apart(cache, clip, tmp_path):
    media.counting(clip.parent / "day2" / "clip.mp4", 1, first=200)
    shutil.copy(clip, clip.with_suffix(".mov"))
    (clip.parent / "._clip.mp4").write_text("resource fork")
    (clip.parent / "notes.txt").write_text("not a video")
    done = list(kgaa.extract_all(clip.parent, rate=2, until=2, export=tmp_path / "out"))
    names = ["clip.mov.npy", "clip.mp4.npy", "day2/clip.npy"]
    assert (
        sorted(p.relative_to(tmp_path / "out").as_posix() for p in (tmp_path / "out").rglob("*.npy")) == names
    )
    for outcome, name, rows in zip(done, names, (4, 4, 2), strict=True):
        assert outcome.value.values.shape == (rows, 64)
        assert np.array_equal(np.load(tmp_path / "out" / name), outcome.value.values.T)


@pytest.mark.parametrize(
    "options",
    [
        {"until": 0},
        {"until": 9},
        {"until": float("nan")},
        {"rate": -1},
        {"device": "tpu"},
        {"device": "cuda:99"},
        {"backbone": "x3d"},
    ],
)
def test_nonsense_options_are_refused(cache, clip, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        kgaa.extract_features(clip, **options)
