"""Training and serving see the same evidence, and the tracker reads it."""

from dataclasses import replace
from pathlib import Path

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
from kgaa.models.evidence import Evidence
from kgaa.models.observation import Observation
from kgaa.models.recognisers import LinearRecogniser
from kgaa.models.tracker import Tracker, TrackerSettings
from kgaa.pipeline.clips import open_clip
from kgaa.settings import settings_from
from kgaa.training.augment.timelines import Variations
from kgaa.training.data import TrainingData, gather
from kgaa.training.examples import ExampleMaker
from kgaa.training.inputs import FEATURES
from kgaa.training.plan import Plan
from kgaa.training.presets import preset_for
from kgaa.training.recogniser import FittedRecogniser, Recognised
from kgaa.training.replay import Recordings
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
    maker = ExampleMaker(timelines, data, served.model.network.architecture, recipe)
    # Training scores a video with the recogniser of the fold that left it out, so serve with that one.
    timeline, rng = timelines[1], np.random.default_rng(0)
    served.model.recogniser = data.fitted.videos[timeline.name].recogniser

    for asked in (0.1, 3.5, 5.9, 8.6, 12.7):
        drawn = [maker.cut(maker.variations.original(1), asked, rng).observation for _ in range(200)]
        (now,) = {each.now for each in drawn}
        clip, _ = open_clip(timeline.features or timeline.video, now, served.model, served.sources)
        seen = served.model.observer.observe(clip, now)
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
    """A row's one logit is the time at which it ends."""
    labels, ends, rng = tuple("abcd"), np.arange(1, 40 * rate + 1) / rate, np.random.default_rng(seed)
    timelines = [Timeline("v", Path(), tuple(Segment(a, 10 * i, 10 * i + 10) for i, a in enumerate(labels)))]
    recogniser = type("Plain", (LinearRecogniser,), {"evidence": lambda _, logits, *__: logits[:, 0]})(
        labels, (), None, None
    )
    rows = Recognised(recogniser, ends, np.tile(ends[:, None], 4), np.minimum(ends // 10, 3).astype(int))
    graph, recipe = (
        KnowledgeGraph(unlinked(labels)),
        Recipe("", "", rate=rate, window=2.0, lookahead=lookahead),
    )
    fitted = FittedRecogniser(recogniser, {"v": rows}, 1, 1)
    variations = Variations(timelines, labels, graph)
    recordings = Recordings(
        TrainingData(FEATURES, labels, graph, fitted, recipes={"features": recipe}), timelines, variations
    )
    recordings._noise = lambda logits, *_: logits

    sequence = variations.timed(np.arange(4), rng)
    until = recordings.instant(sequence, asked / 40 * sequence.bounds[-1])
    in_the_video = np.interp(until, sequence.bounds, [0, 10, 20, 30, 40])
    for noise in (None, rng):
        assert recordings.recognised(sequence, until, noise).max() + lookahead <= in_the_video + 1e-6
    assert recordings.recognised(sequence, until, None).max() + lookahead > in_the_video - 1 / rate - 1e-6


TRACKER = Tracker(KnowledgeGraph(unlinked("ab")), ("a", "b"), True, TrackerSettings())


def observed(actions, stated=(), sure=0.9):
    """A row a second."""
    ends = np.arange(1.0, len(actions) + 1)
    scores = np.array(
        [[sure, 1 - sure] if action == "a" else [1 - sure, sure] for action in actions], np.float32
    )
    rows = Evidence.of_rows(("a", "b"), ends, ends - 0.5, scores)
    return Observation(ends, None, None, recognised=rows, stated=Evidence.of_steps(stated, ends[-1]))


def test_the_step_under_way_outlasts_a_flicker_and_yields_to_a_change_or_a_statement():
    assert [TRACKER.under_way(observed(rows)) for rows in ("aaaab", "aaaabb", "aabaa")] == ["a", "b", "a"]
    assert TRACKER.steps(observed("aaabbb")) == (Segment("a", 0, 3), Segment("b", 3, 6))
    assert TRACKER.under_way(observed("aaaa", [Segment("B", 3, 99)])) == "b"
    assert TRACKER.under_way(replace(observed("aaaa", [Segment("b", 0, 3)]), recognised=None)) is None
