"""Training and serving see the same evidence."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import media
import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import kgaa
from kgaa.datasets.dataset import Timeline
from kgaa.datasets.layouts import open_dataset
from kgaa.knowledge.drafting import unlinked
from kgaa.knowledge.graph import KnowledgeGraph
from kgaa.pipeline.clips import open_clip
from kgaa.settings import settings_from
from kgaa.training.augment.timelines import Variations
from kgaa.training.data import TrainingData, gather
from kgaa.training.examples import ExampleMaker
from kgaa.training.inputs import FEATURES
from kgaa.training.plan import Plan
from kgaa.training.presets import preset_for
from kgaa.training.recogniser import FittedRecogniser, Recognised
from kgaa.training.replay import Recordings, ReplayedClip, tracked
from kgaa.types import Recipe, Segment


def filmed(folder):
    rows = ["video,start,end,action"]
    for number in range(3):
        media.counting(folder / f"{number}.mp4", 13, first=300 * number)
        rows += [f"{number},0,3.1,take_cup", f"{number},3.1,3.9,rinse_cup", f"{number},3.9,13,dry_cup"]
    (folder / "annotations.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("kind", ["windows", "frames", "files"])
def test_training_and_serving_see_the_same_evidence_at_the_same_instant(
    cache, shared, tmp_path, briefly, kind, preset
):
    folder = (
        toy.mstcn(tmp_path / "data", width=12, people=2) if kind == "files" else filmed(tmp_path / "data")
    )
    options = {"backbone": shared / "vit"} if kind == "frames" else {}
    checkpoint = kgaa.train(folder, tmp_path / "m", fps=2, epochs=1, width=16, preset=preset, **options)
    settings, served = settings_from(**options), kgaa.load(tmp_path / "m", **options)
    timelines = open_dataset(folder, 2, settings.cache).timelines
    data = gather(timelines, 2, Plan(), settings)
    recipe = preset_for(preset, timelines, data.recipes["features"].rate, 1, 16)
    rows, _ = served.model.recogniser.read(data.features_of(timelines[1], None))
    data.fitted.videos[timelines[1].name].logits[:] = np.log(rows.scores)
    maker = ExampleMaker(
        timelines, data, served.model.network.architecture, recipe, served.model.observer.settings
    )
    # Training scores a video as if it were left out, so give it the scores that serving gets.
    timeline, rng = timelines[1], np.random.default_rng(0)

    for asked in (0.1, 3.5, 5.9, 8.6, 12.7):
        drawn = [maker.cut(maker.variations.original(1), asked, rng).observation for _ in range(200)]
        (now,) = {each.now for each in drawn}
        clip, _ = open_clip(timeline.features or timeline.video, now, served.model, served.sources)
        rows = replace(clip.recognised(now), sights=None)
        past = tracked(rows, maker.variations.original(1), now)
        seen = served.model.observer.observe(ReplayedClip(rows, clip.detected(now)), now, past=past)
        same = [
            np.allclose(each.values, seen.values, atol=1e-5)
            and np.allclose(each.seeds, seen.seeds, atol=1e-5)
            for each in drawn
        ]
        # The default recipe corrupts most examples on purpose.
        assert all(same) if preset == "paper" else any(same)
        assert now <= asked or len(seen.recognised.ends) == 1
    assert bool(seen.objects) == (checkpoint.detection is not None) == (kind != "files")


@given(st.floats(0.1, 39), st.sampled_from([0.5, 2.0, 7.0]), st.sampled_from([0, 0.7]), st.integers(0, 99))
def test_no_row_that_saw_past_the_cut_reaches_a_varied_example(asked, rate, lookahead, seed):
    """A row's scores are the time at which it ends."""
    labels, ends, rng = tuple("abcd"), np.arange(1, 40 * rate + 1) / rate, np.random.default_rng(seed)
    timelines = [Timeline("v", Path(), tuple(Segment(a, 10 * i, 10 * i + 10) for i, a in enumerate(labels)))]
    logits, classes = np.tile(ends[:, None], 4), np.minimum(ends // 10, 3).astype(int)
    rows = Recognised(ends, ends, logits, logits, 0 * classes, classes)
    graph, recipe = (
        KnowledgeGraph(unlinked(labels)),
        Recipe("", "", rate=rate, window=2.0, lookahead=lookahead),
    )
    fitted = FittedRecogniser(None, {"v": rows}, 1, 1)
    variations = Variations(timelines, labels, graph)
    recordings = Recordings(
        TrainingData(FEATURES, labels, graph, fitted, recipes={"features": recipe}), timelines, variations
    )
    recordings._noise = lambda logits, *_: logits

    sequence = variations.timed(np.arange(4), rng)
    until = recordings.instant(sequence, asked / 40 * sequence.bounds[-1])
    in_the_video = np.interp(until, sequence.bounds, [0, 10, 20, 30, 40])
    with mock.patch("kgaa.training.replay.softmax", lambda logits: logits):
        plain, noisy = (recordings.recognised(sequence, until, noise).scores.max() for noise in (None, rng))
    assert (
        in_the_video - 1 / rate - 1e-6 < plain + lookahead
        and max(plain, noisy) + lookahead <= in_the_video + 1e-6
    )
