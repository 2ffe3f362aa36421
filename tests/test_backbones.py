"""Frame backbones on tiny transformers models, and adding a backbone."""

import json
import shutil
from pathlib import Path

import media
import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from PIL import Image
from test_features import cosines

import kgaa
from kgaa.errors import ModelError, OptionError
from kgaa.pipeline.backbones.windows import WholeFrames


def stock_rows(folder, pictures, size, side=8):
    """transformers' own model and processor, on whole frames that give ``side`` patches a side."""
    processor, model = (
        hf.AutoImageProcessor.from_pretrained(folder),
        hf.AutoModel.from_pretrained(folder).eval(),
    )
    resized = [Image.fromarray(rgb).resize((size, size), processor.resample) for rgb in pictures]
    inputs = processor(images=resized, do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        if hasattr(model, "get_image_features"):
            return model.get_image_features(**inputs).pooler_output.numpy()
        patches = model(**inputs).last_hidden_state.numpy()
    patches = patches.transpose(0, 2, 3, 1) if patches.ndim == 4 else patches[:, -side * side :]
    return (
        patches.reshape(len(patches), 4, side // 4, 4, side // 4, -1)
        .mean(axis=(2, 4))
        .reshape(len(patches), -1)
    )


@pytest.mark.parametrize("make", [tiny.vit, tiny.dinov2_with_registers, tiny.resnet, tiny.siglip])
def test_a_row_is_what_transformers_makes_of_the_whole_frame(cache, clip, tmp_path, make):
    features = kgaa.extract_features(clip, backbone=make(tmp_path / "net"), precision="fp32", until=2.2)
    shown = [rgb for _, rgb in kgaa.read_frames(clip)]
    expected = stock_rows(tmp_path / "net", [shown[number] for number in (4, 9, 14, 19, 21)], 64)
    assert features.times.tolist() == [0.5, 1, 1.5, 2, 2.2] and features.classes == ()
    assert features.values == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("fps", [1, 10, "30000/1001"])
def test_a_rows_frame_is_the_last_before_its_end(tmp_path, fps):
    clip, windows = media.write_video(tmp_path / "a.mkv", map(media.numbered, range(70)), fps), WholeFrames(2)
    times = np.array([seconds for seconds, _ in kgaa.read_frames(clip)])
    ends = windows.ends(2.1)
    shown = [media.number_of(window[0]) for window in windows.read(clip, ends, "pyav")]
    assert shown == (np.searchsorted(times, ends / 1e6 - 0.001) - 1).tolist()


def test_an_image_model_goes_through_the_cache_training_and_live_use(
    cache, videos, clip, shared, tmp_path, run, briefly
):
    folder = shutil.copytree(shared / "vit", tmp_path / "vit")
    assert "10 x 256 from ./vit (computed)" in run("extract-features", clip, "--backbone", folder).stdout
    (folder / "pytorch_model.bin").write_text("a stray file")
    assert "(cached)" in run("extract-features", clip, "--backbone", folder).stdout
    assert kgaa.train(videos, tmp_path / "m", epochs=1, backbone=folder).recipes["features"].rate == 2

    model = kgaa.load(tmp_path / "m", backbone=folder.rename(tmp_path / "renamed"))
    lines = list(model.watch(clip))
    assert [line.observed for line in lines] == [n / 2 for n in range(1, 11)]
    for line in lines:
        assert line.to_dict().items() >= model.anticipate(clip, until=line.observed).to_dict().items()
    assert any(line.steps for line in lines)
    with pytest.raises(ModelError, match=r"needs features from \./vit .*not from tiny"):
        kgaa.load(tmp_path / "m").anticipate(clip)


def test_a_model_names_the_folder_that_it_needs(cache, videos, clip, shared, tmp_path, monkeypatch, briefly):
    kgaa.train(videos, tmp_path / "m", epochs=1, knowledge=False, backbone=shared / "vit")
    monkeypatch.delenv("KGAA_BACKBONE")
    with pytest.raises(ModelError, match=r"\./vit .*give its folder with --backbone"):
        kgaa.load(tmp_path / "m").anticipate(clip)


def test_text_is_lower_cased_stripped_and_padded(cache, tmp_path):
    folder = tiny.siglip(tmp_path / "siglip")
    ours = kgaa.embed_text(["Peel_garlic!", "mix, corn"], weights=folder)
    tokens = hf.AutoTokenizer.from_pretrained(folder)(
        ["peel garlic", "mix corn"], padding="max_length", max_length=16
    )
    with torch.no_grad():
        stock = hf.AutoModel.from_pretrained(folder).get_text_features(torch.tensor(tokens["input_ids"]))
    assert cosines(ours, stock.pooler_output.numpy()) == pytest.approx(1, abs=1e-5)
    assert cosines(ours, ours[::-1]).max() < 0.999
    with pytest.raises(OptionError, match="over the limit of 16 tokens"):
        kgaa.embed_text("stir " * 9, weights=folder)
    with pytest.raises(OptionError, match="tiny has no text encoder"):
        kgaa.embed_text("stir", backbone="tiny")


def test_what_is_no_image_model_is_refused(cache, clip, shared, tmp_path):
    hf.BertModel(hf.BertConfig(vocab_size=9, **tiny.TOWER)).save_pretrained(tmp_path / "bert")
    with pytest.raises(ModelError, match="bert: cannot load this as a backbone"):
        kgaa.extract_features(clip, backbone=tmp_path / "bert")
    masking = hf.ViTMAEModel(hf.ViTMAEConfig(**tiny.TOWER, **tiny.PATCHES))
    tiny.saved(tmp_path / "mae", masking, hf.AutoImageProcessor.from_pretrained(shared / "vit"))
    with pytest.raises(ModelError, match="its output is random"):
        kgaa.extract_features(clip, backbone=tmp_path / "mae")
    with pytest.raises(ModelError, match="weights of dinov2 are a folder"):
        kgaa.extract_features(clip, backbone="DINOv2", weights=clip)


NEW_BACKBONE = """
import json, kgaa
print([each.value.values.shape for each in kgaa.extract_all("own", backbone="mine")])
kgaa.train("own", "model", backbone="mine", epochs=1, knowledge=False)
model = kgaa.load("model")
forecast, (*_, live) = model.anticipate("own/0.mp4"), model.watch("own/0.mp4")
print(json.dumps([kgaa.__file__, forecast.to_dict(), live.to_dict()]))
"""


def test_a_new_backbone_is_one_file_and_one_line(videos, tmp_path, python, monkeypatch):
    package = shutil.copytree(Path(kgaa.__file__).parent, tmp_path / "kgaa")
    shutil.copytree(Path(kgaa.__file__).parents[1] / "weights", tmp_path / "weights")
    shutil.copy(Path(__file__).with_name("tiny_backbone.py"), package / "pipeline" / "backbones" / "mine.py")
    listing, line = (
        package / "pipeline" / "backbones" / "__init__.py",
        '"mine": "kgaa.pipeline.backbones.mine:Tiny",',
    )
    listing.write_text(listing.read_text().replace("BACKBONES = {", f"BACKBONES = {{\n    {line}"))
    monkeypatch.chdir(tmp_path)
    result = python("-c", NEW_BACKBONE, KGAA_RUNTIME="torch")
    assert result.returncode == 0 and result.stdout.count("(2, 64)") == 3, result.stderr
    file, forecast, live = json.loads(result.stdout.splitlines()[-1])
    assert Path(file).parent == package and forecast["models"]["features"] == "mine"
    assert forecast["steps"] and forecast["steps"] == live["steps"]
