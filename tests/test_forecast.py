"""The starter model, on clips in which a random-weight detector sees what each test needs."""

import json
import shutil
from itertools import pairwise

import media
import numpy as np
import pytest
import tiny

import kgaa
from kgaa.errors import OptionError
from kgaa.knowledge.files import KITCHEN
from kgaa.models.evidence import Unseen
from kgaa.models.kg_futr import KgFutr
from kgaa.pipeline.clips import RecordedClip
from kgaa.storage.files import shipped
from kgaa.types import Detections, Features, Recipe

EGGS = {
    "take_eggs",
    "pour_oil",
    "butter_pan",
    "crack_egg",
    "add_saltnpepper",
    "fry_egg",
    "stir_egg",
    "stirfry_egg",
}
DISHES = {
    "egg,pan,spatula,oil": ({"crack_egg"}, EGGS | {"pour_egg2pan", "take_plate", "put_egg2plate"}),
    "teabag,kettle,cup": ({"add_teabag", "pour_water"}, {"take_cup"}),
    "orange,squeezer,knife,glass": (
        {"cut_orange", "squeeze_orange"},
        {"take_glass", "take_squeezer", "pour_juice", "take_knife"},
    ),
    "cereal,milk,bowl": ({"pour_cereals", "pour_milk"}, {"take_bowl", "stir_cereals"}),
    "bun,butter,knife": ({"cut_bun", "smear_butter"}, {"take_knife", "take_butter", "put_toppingOnTop"}),
}


def assert_dish(forecast, objects):
    needed, allowed = DISHES[objects]
    assert needed <= {step.action for step in forecast.steps} <= needed | allowed | {"SIL"}


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """A detector that sees only a person."""
    return tiny.detr(tmp_path_factory.mktemp("blind"), "person")


@pytest.mark.parametrize("objects", DISHES)
def test_a_dishs_objects_lead_to_its_steps(cache, clip, blind, objects):
    forecast = kgaa.load(detector=blind).anticipate(clip, beta=0.5, objects=objects)
    assert_dish(forecast, objects)
    assert forecast.objects == tuple(objects.split(","))


def test_a_lone_cup_gives_a_less_confident_forecast(cache, clip):
    model = kgaa.load()
    vague, clear = model.anticipate(clip, beta=1), model.anticipate(clip, beta=1, objects="teabag,kettle")
    assert vague.objects == ("cup",) and vague.reason is None
    confidence = [np.mean([s.confidence for s in f.steps if s.action != "SIL"]) for f in (vague, clear)]
    assert 0 < confidence[0] < min(0.5, confidence[1])


def test_every_object_of_the_graph_gives_a_forecast(cache, clip, blind):
    model = kgaa.load(detector=blind)
    assert all(model.anticipate(clip, objects=[node.name]).steps for node in model.graph.of_kind("object"))


def test_with_nothing_to_go_on_there_is_no_forecast(cache, clip, blind):
    forecast = kgaa.load(detector=blind).anticipate(clip, observed=[("SIL", 0, 5), ("crack_egg", 5, 9)])
    assert forecast.steps == () and "--objects" in forecast.reason
    assert "one frame" in kgaa.load().anticipate(clip, until=0.5).reason


def test_the_starter_follows_tomato_to_knife_through_cuttable(cache, clip, blind):
    assert ("tomato", "cuttable", "knife") in kgaa.load(detector=blind).anticipate(
        clip, objects="tomato"
    ).paths


def test_stated_steps_lead_on_to_the_next(cache, clip, blind):
    forecast = kgaa.load(detector=blind).anticipate(clip, beta=1, observed=[("Cut Orange", 0, 5)])
    actions = [step.action for step in forecast.steps]
    assert actions[0] == "cut_orange" and "squeeze_orange" in actions
    with pytest.raises(OptionError, match="not trained on cut_tomato"):
        kgaa.load().anticipate(clip, observed=[("cut_tomato", 0, 5)])


def test_class_scores_reach_the_model_through_the_aliases():
    scores, classes = np.array([[0.5, 0.2, 0.3]]), ("flipping pancake", "coffee mug", "yoga")
    model = kgaa.load()
    features = Features(np.zeros((1, 1)), np.array([2.0]), scores, classes, Recipe("", ""))
    nothing = Detections(*np.zeros((4, 0)), np.zeros(1), features.recipe)
    seen = model.model.observer.observe(RecordedClip(model.model, lambda _: features, lambda _: nothing), 2.0)
    columns = list(dict.fromkeys([*model.checkpoint.labels, *model.graph.names]))
    evidence = {columns[column]: seen.values[0, column] for column in np.flatnonzero(seen.values[0])}
    assert evidence == pytest.approx({"fry_pancake": 0.5 * 0.6, "cup": 0.2 * 0.6})
    assert not seen.seeds.any()


def test_a_long_clip_fits_the_model(cache):
    model = kgaa.load()
    seen = model.model.observer.observe(Unseen(), 7200.0, objects=["cup"])
    assert len(seen.times) <= model.model.network.architecture.futr.rows and (seen.now, seen.times[-1]) == (
        7200,
        1800,
    )


@pytest.mark.parametrize(
    ("asked", "horizon"),
    [
        ({"alpha": 0.2, "beta": 0.5}, 12.5),
        ({"alpha": 0.8, "beta": 0.5}, 1.25),
        ({"horizon": 7}, 7),
    ],
)
def test_steps_fill_the_horizon_without_gaps(cache, clip, asked, horizon):
    forecast = kgaa.load().anticipate(clip, objects="teabag", **asked)
    assert (forecast.observed, forecast.horizon) == (5, horizon)
    assert (forecast.steps[0].start, forecast.steps[-1].end) == (5, 5 + horizon)
    assert all(a.start < a.end == b.start and a.action != b.action for a, b in pairwise(forecast.steps))


def test_past_the_activitys_end_there_are_no_steps_or_an_idle_one(cache, clip):
    forecast = kgaa.load().anticipate(clip, objects="teabag", horizon=900)
    last = forecast.steps[-1]
    assert forecast.horizon == 900 and last.end == pytest.approx(
        905 if last.action == "SIL" else forecast.length, abs=0.001
    )


def test_beta_is_a_share_of_the_estimated_length(cache, clip, blind):
    model = kgaa.load(detector=blind)
    tea, pancake = (
        model.anticipate(clip, beta=0.2, objects=things) for things in ("teabag,cup", "flour,pancake")
    )
    assert tea.horizon == pytest.approx(0.2 * tea.length, abs=0.001)
    assert 25 < tea.length < 70 and 250 < pancake.length < 550


@pytest.mark.parametrize(
    "asked", [{"beta": 0}, {"beta": 50}, {"alpha": 1}, {"horizon": -3}, {"beta": 0.5, "horizon": 9}]
)
def test_nonsense_horizons_are_refused(cache, clip, asked):
    with pytest.raises(OptionError, match=next(iter(asked))):
        kgaa.load().anticipate(clip, **asked)


@pytest.mark.parametrize("every_frame", [False, True])
@pytest.mark.parametrize("t", [1.1, 3.0, 4.5])
def test_changing_a_video_after_t_changes_nothing_at_t(cache, clip, tmp_path, t, every_frame):
    kept = round(t * 10)
    pictures = [media.numbered(n) if n < kept else 255 - media.numbered(n) for n in range(80)]
    changed = media.write_video(tmp_path / "changed.mp4", pictures, fps=10, lossless=True)
    ended = media.counting(tmp_path / "ended.mp4", t)
    model = kgaa.load(every_frame=every_frame)

    def all_at_t(video, later_step):
        steps = [
            ("take_cup", 0, t + later_step),
            ("fry_egg" if later_step else "pour_milk", t + later_step, 99),
        ]
        found = kgaa.detect_objects(video, until=t, every_frame=every_frame)
        rows = kgaa.extract_features(video, until=t).values
        return model.anticipate(video, until=t, observed=steps), rows.tolist(), found.to_dict()

    cold = all_at_t(clip, 0)
    model.anticipate(changed)  # the cache now holds what follows t
    assert cold[0].steps and all_at_t(changed, 2) == cold and all_at_t(ended, 0) == cold
    assert (
        kgaa.extract_features(changed, until=5).values.tolist() != kgaa.extract_features(clip).values.tolist()
    )


def test_context_vectors_are_cached_by_observation_graph_and_model(cache, clip, tmp_path, monkeypatch):
    searches, search = [], KgFutr.search
    monkeypatch.setattr(KgFutr, "search", lambda *arguments: searches.append(1) or search(*arguments))
    first = kgaa.load().anticipate(clip)
    assert kgaa.load().anticipate(clip) == first and len(searches) == 1

    kgaa.load().anticipate(clip, objects="milk")
    (tmp_path / "graph.yaml").write_text(KITCHEN.read_text().replace("cuttable", "sliceable"))
    kgaa.load(graph=tmp_path / "graph.yaml").anticipate(clip)
    other = shutil.copytree(shipped("starter"), tmp_path / "other")
    description = json.loads((other / "model.json").read_text())
    description["dimensions"]["search"]["gamma"] = 0.01
    (other / "model.json").write_text(json.dumps(description))
    assert len(kgaa.load(other).anticipate(clip).concepts) > len(first.concepts)
    assert len(searches) == len(list((cache / "context").glob("*.h5"))) == 4


def test_an_object_added_to_the_graph_acts_without_retraining(cache, clip, blind, tmp_path):
    added = "objects:\n  radish: {affordances: [cuttable, stackable]}\n  lime: {affordances: [squeezable]}\n"
    (tmp_path / "graph.yaml").write_text(KITCHEN.read_text().replace("\nobjects:\n", f"\n{added}"))
    model = kgaa.load(detector=blind, graph=tmp_path / "graph.yaml")
    for thing, action in {"radish": "put_toppingOnTop", "lime": "squeeze_orange"}.items():
        assert action in [step.action for step in model.anticipate(clip, beta=1, objects=thing).steps]


def test_the_starter_is_small_and_carries_the_kitchen_graph():
    assert sum(path.stat().st_size for path in shipped("starter").iterdir()) < 4_000_000
    checkpoint = kgaa.load().checkpoint
    assert checkpoint.graph == kgaa.load_graph() and len(checkpoint.labels) == 48 and checkpoint.recipes == {}
