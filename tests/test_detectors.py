import shutil

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.errors import ModelError
from kgaa.pipeline.detectors.detector import Detector
from kgaa.pipeline.detectors.grounding_dino import split_prompts
from kgaa.pipeline.schedules import Schedule
from kgaa.settings import settings_from
from kgaa.types import Detections, Recipe

grid = Schedule().before
TOKENIZER = tiny.letter_tokenizer()
THREE = "objects:\n  cup:\n  pan: {prompt: Frying Pan}\n  tea_bag:\n"


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return tiny.grounding_dino(tmp_path_factory.mktemp("dino"))


def first_frame(clip):
    return next(kgaa.read_frames(clip))[1]


def test_grounding_dino_scores_each_phrase_over_its_own_tokens(cache, clip, dino, tmp_path):
    (tmp_path / "graph.yaml").write_text(THREE)
    options = {"detector": dino, "graph": tmp_path / "graph.yaml", "until": 1, "threshold": 0.05}
    found = kgaa.detect_objects(clip, precision="fp32", **options)

    processor = hf.AutoProcessor.from_pretrained(dino)
    inputs = processor(images=first_frame(clip), text="cup. frying pan. tea bag.", return_tensors="pt")
    with torch.no_grad():
        stock = hf.GroundingDinoForObjectDetection.from_pretrained(dino).eval()(**inputs)
    for name, tokens in {"cup": slice(1, 4), "pan": slice(5, 14), "tea_bag": slice(15, 21)}.items():
        scores = stock.logits[0, :, tokens].sigmoid().mean(1)
        best = np.argmax(found.scores * (found.labels == name))
        assert found.scores[best] == pytest.approx(float(scores.max()), abs=1e-3)
        x, y, width, height = stock.pred_boxes[0, scores.argmax()].numpy() * [160, 96, 160, 96]
        corners = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, [160, 96] * 2)
        assert found.boxes[best] == pytest.approx(corners, abs=0.2)


def test_a_prompt_over_256_tokens_loses_no_phrase(cache, clip, dino):
    objects = kgaa.load_graph().of_kind("object")
    assert len(TOKENIZER(". ".join(node.phrase for node in objects))["input_ids"]) > 256
    found, plain = (
        kgaa.detect_objects(clip, detector=dino, until=1, threshold=0.05, runtime=each)
        for each in (None, "torch")
    )
    assert found.by_frame[1] == pytest.approx(plain.by_frame[1], abs=0.05)
    assert set(found.labels) == {node.name for node in objects}


@given(st.lists(st.from_regex(r"[a-z]{1,12}([ .?][a-z]{1,9})?", fullmatch=True), min_size=1, max_size=70))
def test_prompts_fit_and_every_phrase_keeps_its_tokens(phrases):
    spelled = {}
    for tokens, spans in split_prompts(TOKENIZER, phrases, 256):
        assert len(tokens) <= 256 and (tokens[0], tokens[-1]) == (101, 102)
        assert tokens.count(1012) == len(spans) and all(tokens[span.stop] == 1012 for span in spans.values())
        spelled |= {position: TOKENIZER.decode(tokens[span]) for position, span in spans.items()}
    assert spelled == {i: phrase.replace(".", " ").replace("?", " ") for i, phrase in enumerate(phrases)}


@pytest.mark.parametrize("make", [tiny.yolos, tiny.detr, tiny.owlv2])
def test_other_detectors_give_what_transformers_gives(cache, clip, tmp_path, make):
    folder, rgb = make(tmp_path / "model"), first_frame(clip)
    (tmp_path / "graph.yaml").write_text("objects:\n  cup:\n")
    found = kgaa.detect_objects(
        clip, detector=folder, graph=tmp_path / "graph.yaml", until=1, threshold=0.05, precision="fp32"
    )

    if make is tiny.owlv2:
        processor, model = hf.AutoProcessor.from_pretrained(folder), hf.Owlv2ForObjectDetection
        inputs, processor, cup = (
            processor(text=[["cup"]], images=rgb, return_tensors="pt"),
            processor.image_processor,
            0,
        )
    else:
        processor, model = hf.AutoImageProcessor.from_pretrained(folder), hf.AutoModelForObjectDetection
        inputs, cup = processor(images=rgb, return_tensors="pt"), 2
    with torch.no_grad():
        outputs = model.from_pretrained(folder).eval()(**inputs)
    (stock,) = processor.post_process_object_detection(outputs, threshold=0.05, target_sizes=[(96, 160)])
    cups = stock["labels"] == cup
    assert len(found) == cups.sum() > 0
    assert sorted(found.scores) == pytest.approx(sorted(stock["scores"][cups].tolist()), abs=1e-3)
    corners = stock["boxes"][cups].numpy().clip(0, [160, 96] * 2)
    assert np.sort(found.boxes, axis=0) == pytest.approx(np.sort(corners, axis=0), abs=0.2)


@pytest.mark.parametrize(
    ("sees", "objects"), [("Wine Glass", ["glass"]), ("person", []), ("cooking egg", [])]
)
def test_labels_are_read_through_the_aliases_of_objects(cache, clip, tmp_path, sees, objects):
    found = kgaa.detect_objects(clip, detector=tiny.detr(tmp_path / "detr", sees), runtime="torch")
    assert list(found.confirmed) == objects
    assert found.inspected.tolist() == [0, 1, 2, 3, 4]


def test_a_model_without_a_detection_head_is_refused(cache, clip, shared, tmp_path):
    hf.DetrModel.from_pretrained(shared / "detr").save_pretrained(tmp_path / "body")
    hf.AutoImageProcessor.from_pretrained(shared / "detr").save_pretrained(tmp_path / "body")
    with pytest.raises(ModelError, match="no weights for"):
        kgaa.detect_objects(clip, detector=tmp_path / "body")


def test_only_the_files_that_are_loaded_are_hashed(cache, clip, shared, tmp_path):
    def digest(folder):
        return Detector(settings_from(detector=folder), kgaa.load_graph()).recipe.weights

    folder = shutil.copytree(shared / "detr", tmp_path / "detr")
    for name in (
        "pytorch_model.bin",
        "training_args.bin",
        "notes.txt",
        "trainer_state.json",
        "old.safetensors",
    ):
        (folder / name).write_text("a stray file")
    assert digest(folder) == digest(shared / "detr")

    hf.DetrForObjectDetection.from_pretrained(folder).save_pretrained(
        tmp_path / "shards", max_shard_size="50KB"
    )
    for path in [
        folder / "preprocessor_config.json",
        folder / "config.json",
        max(tmp_path.glob("shards/model-*")),
    ]:
        before = digest(path.parent)
        path.write_bytes(path.read_bytes() + b" ")
        assert digest(path.parent) != before


def test_every_frame_looks_at_each_frame_before_until(cache, clip):
    found = kgaa.detect_objects(clip, every_frame=True, until=2)
    assert found.inspected == pytest.approx(np.arange(20) / 10)
    assert list(found.confirmed) == ["cup"]


@given(st.floats(0.01, 500), st.floats(0, 500))
def test_the_grid_does_not_depend_on_where_it_stops(until, more):
    short, long = grid(until), grid(until + more)
    assert short.tolist() == long[: len(short)].tolist() and short[0] == 0 and short[-1] < until


def confirms(inspected, hits):
    times = inspected[np.array(hits, bool)]
    columns = np.full(len(times), "cup"), np.full(len(times), 0.9), np.zeros((len(times), 4))
    return "cup" in Detections(times, *columns, inspected, Recipe("", "")).confirmed


def test_an_object_counts_when_frames_agree():
    assert confirms(grid(3), [1, 0, 1])
    assert not confirms(grid(3), [0, 1, 0])
    assert not confirms(grid(22), [1, 0, 0, 0, 0, 1, 0, 0, 0])
    assert not confirms(np.arange(90) / 30, [1] * 5 + [0] * 85)


@given(st.lists(st.booleans(), min_size=1, max_size=25), st.sampled_from([0.1, 0.25, 2.0]))
def test_agreement_is_as_documented(hits, step):
    pairs = [(i, j) for j in range(len(hits)) for i in range(j) if hits[i] and hits[j]]
    expected = any((j - i) * step >= 0.5 and 2 * sum(hits[i : j + 1]) >= j - i + 1 for i, j in pairs)
    assert confirms(np.arange(len(hits)) * step, hits) == expected
