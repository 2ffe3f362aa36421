"""Following a generated task: what is under way, done and next, with alerts, idle time and new runs."""

import json
import pickle
from itertools import groupby

import numpy as np
import pytest
import takes
from conftest import shorten_epochs
from hypothesis import given, settings
from hypothesis import strategies as st
from takes import STEPS, script_of

import kgaa
from kgaa.models.averages import Average
from kgaa.pipeline.clips import LiveClip, played

WHOLE = " ".join(STEPS)


def trained(folder, scripts, epochs=1, **rows):
    with pytest.MonkeyPatch.context() as patch:
        shorten_epochs(patch, 512)
        data = takes.dataset(folder / "data", scripts, **rows)
        kgaa.train(data, folder / "model", fps=takes.FPS, epochs=epochs, cache=folder / "cache")
    return kgaa.load(folder / "model", cache=folder / "cache")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tracking")


@pytest.fixture(scope="module")
def model(folder):
    return trained(folder, takes.usual(6), epochs=4)


@pytest.fixture
def film(tmp_path):
    def write(script, seed=0, rows=takes.rows_of):
        np.save(tmp_path / "clip.npy", rows(script_of(script) if isinstance(script, str) else script, seed).T)
        return tmp_path / "clip.npy"

    return write


def situations(model, path):
    """The tracker at each row, which is much quicker than a whole forecast."""
    features, tracker = model.sources.feature_file(path), model.model.tracker
    rows, _ = model.model.recogniser.read(features)
    return [tracker.situation(track, track.time) for track in tracker.tracks(tracker.start, rows)]


def told(lines):
    return " ".join(
        said for said, _ in groupby(line.now.action if line.now else line.state for line in lines)
    )


def alerts(line):
    return [(alert.kind, alert.action) for alert in line.alerts]


def test_a_forecast_says_now_done_next_and_time_left(model, film):
    forecast = model.anticipate(film(WHOLE), until=15, beta=1)
    assert (forecast.state, forecast.run, forecast.now.action, forecast.seen.action) == (
        "working",
        1,
        "rub",
        "rub",
    )
    assert forecast.now.since == pytest.approx(12, abs=0.6) and forecast.now.probability > 0.9
    assert [(s.action, round(s.start), round(s.end)) for s in forecast.done] == [
        ("wet", 0, 6),
        ("soap", 6, 12),
    ]
    (action, probability, (soonest, _, latest)) = vars(forecast.next[0]).values()
    assert action == "rinse" and probability > 0.8 and soonest < 3 < latest < 7
    assert forecast.remaining[0] < 15 < forecast.remaining[2] < 30
    assert [step.action for step in forecast.steps] == ["rub", "rinse", "dry"]


@pytest.mark.parametrize(
    ("script", "raised"),
    [
        (WHOLE, []),
        ("wet rub rinse dry", [("skipped", "soap")]),
        ("wet rub soap rinse dry", [("out_of_order", "soap")]),
        ("soap rub rinse dry", [("skipped", "wet")]),
        ("wet soap rub soap rub rinse dry", []),
        ([("wet", 2), ("soap", 40), ("rub", 2), ("rinse", 6), ("dry", 6)], []),
    ],
)
def test_clear_evidence_overturns_the_usual_order_and_lengths(model, film, script, raised):
    lines = situations(model, film(script))
    order = script.split() if isinstance(script, str) else list(STEPS)
    assert told(lines) == " ".join(["idle", *order]) and lines[-1].run == 1
    assert [step.action for step in lines[-1].done] == order[:-1] and alerts(lines[-1]) == raised
    assert max(len(line.alerts) for line in lines) == len(raised)


def test_a_skip_is_told_soon_and_changes_the_forecast(model, film):
    forecast = model.anticipate(film("wet rub rinse dry"), until=9, beta=1)
    assert alerts(forecast) == [("skipped", "soap")] and 6 < forecast.alerts[0].at <= 9
    assert forecast.remaining[1] < model.anticipate(film(WHOLE), until=9).remaining[1] - 2
    assert forecast.steps[0].action == "rub"


@pytest.mark.parametrize(("name", "state"), [("empty", "idle"), ("black", "unknown"), ("coffee", "unknown")])
def test_other_pictures_never_give_a_step(model, film, name, state):
    path = film([(name, 100)])
    assert told(situations(model, path)) == state
    forecast = model.anticipate(path)
    assert forecast.reason and not (forecast.steps or forecast.done or forecast.remaining or forecast.alerts)
    assert [step.action for step in forecast.next[:1]] == (["wet"] if state == "idle" else [])


def test_idle_time_of_any_length_changes_nothing_although_no_take_had_any(model, film):
    script = [("empty", 900), *script_of("wet soap"), ("empty", 2500), *script_of("rub"), ("rinse", 3)]
    late, plain = model.anticipate(film(script), beta=1), model.anticipate(film(WHOLE), until=21, beta=1)
    assert [(step.action, round(step.end - step.start)) for step in late.done] == [(s, 6) for s in STEPS[:3]]
    assert (late.run, late.now.action, late.next[0].action, late.alerts) == (1, "rinse", "dry", ())
    assert late.remaining[1] == pytest.approx(plain.remaining[1], abs=1.5)


@pytest.mark.parametrize("between", ["", "empty"])
def test_a_second_person_is_a_second_run(model, film, between):
    path = film(f"wet soap rinse dry {between} {WHOLE}")
    lines, start = situations(model, path), 24 + 6 * bool(between)
    assert told(lines[:48]) == "idle wet soap rinse dry" and told(lines[2 * start :]) == WHOLE
    assert not between or told(lines[51:60]) == "finished"
    assert [line.run for line in lines] == sorted(line.run for line in lines) and lines[
        2 * start + 4
    ].run == 2
    second = model.anticipate(path, until=start + 9, beta=1)
    assert [step.action for step in (*second.done, *second.steps)] == list(STEPS) and not second.alerts


def test_stated_steps_are_facts(model, film):
    path = film(WHOLE)
    forecast = model.anticipate(path, until=15, observed=[("wet", 0, 4.2), ("Rinse", 4.2, 99)])
    assert (forecast.now.action, forecast.now.since, forecast.now.probability) == ("rinse", 4.2, 1)
    assert [vars(step) for step in forecast.done] == [{"action": "wet", "start": 0, "end": 4.2}]
    assert forecast.steps[0].action == "rinse" and forecast.next[0].action != "rinse"
    later = model.anticipate(path, until=15, observed=[("dry", 6, 12)])
    assert [step.action for step in later.done] == ["wet", "dry"] and later.now.action == "rub"


def test_watching_a_feature_file_gives_the_same_lines_each_time_and_never_looks_ahead(
    model, folder, film, run
):
    path = film([("empty", 1), ("wet", 4), ("rub", 4)])
    printed = [run("watch", path, "--model", folder / "model", "--json").stdout for _ in range(2)]
    lines = list(map(json.loads, printed[0].splitlines()))
    assert printed[0] == printed[1] and [line["observed"] for line in lines] == [n / 2 for n in range(1, 19)]
    text = run("watch", path, "--model", folder / "model").stdout.splitlines()[-1]
    assert (
        text.startswith("0:09.0  now rub (") and " next " in text and text.endswith("ALERT: soap was skipped")
    )
    for line in lines[::3]:
        rows = np.load(film([("empty", 1), ("wet", 4), ("rub", 4)]))
        rows[:, round(2 * line["observed"]) :] = 9
        np.save(path, rows)
        assert line.items() >= model.anticipate(path, until=line["observed"]).to_dict().items()


def test_a_streams_state_does_not_grow(model, film, monkeypatch):
    """A loop that never ends is the worst case, as no new run clears anything."""
    monkeypatch.setattr("kgaa.models.beam.MOST_DONE", 10)
    monkeypatch.setitem(vars(model.model.observer.settings), "memory", 60)
    path, clip = film("wet" + " soap rub" * 60), LiveClip(model.model, None)
    rows = played(clip, model.sources.feature_file(path), np.array([479, 480, 1439, 1440]), path)
    _, early, _, late = (len(pickle.dumps((clip._final[:2], clip.track.beam.pasts[0]))) for _ in rows)
    assert late < 1.05 * early and len(clip.track.beam.weights) <= 128 + 2 * len(STEPS) + 2
    assert clip.observe(720).times[-1] == pytest.approx(60)


def test_one_take_makes_a_model(tmp_path, film, run, briefly):
    data = takes.dataset(tmp_path / "data", takes.usual(1))
    said = run("train", data, "--out", tmp_path / "m", "--fps", 2, "--epochs", 1).stdout
    model = kgaa.load(tmp_path / "m")
    assert "Label a second" in said and model.anticipate(film(WHOLE), until=9).next[0].action == "rub"
    lines = situations(model, film(f"wet rub soap rinse dry empty {WHOLE} coffee"))
    assert told(lines).endswith(f"finished {WHOLE} finished") and " rub soap rinse dry " in told(lines)
    assert lines[-1].run == 2 and not any(line.alerts for line in lines)


def test_with_two_tasks_the_next_step_follows_from_an_earlier_one(tmp_path, film):
    orders = "wet soap rub rinse", "dry soap rinse rub"
    model = trained(tmp_path, [script_of(order) for order in orders * 4], epochs=4)
    assert [model.anticipate(film(order), until=11).next[0].action for order in orders] == ["rub", "rinse"]


def test_steps_that_differ_only_in_their_motion_are_learnt_and_may_loop(tmp_path, film):
    rng, names = np.random.default_rng(1), ["clockwise", "anticlockwise", "spin"]
    scripts = [
        [(names[n % 3], rng.integers(4, 10)) for n in rng.integers(1, 3, 9).cumsum()] for _ in range(5)
    ]
    model = trained(tmp_path, scripts[:4], rows=takes.moving)
    lines = situations(model, film(scripts[4], rows=takes.moving))
    truth = [name for name, seconds in scripts[4] for _ in range(2 * seconds)]
    assert (
        np.mean([bool(line.now) and line.now.action == name for line, name in zip(lines, truth, strict=True)])
        > 0.8
    )


def test_training_names_the_steps_that_it_confuses_and_raises_no_alert_on_them(tmp_path, film, run, briefly):
    def alike(script, seed):
        return takes.rows_of([("rub" if name == "soap" else name, seconds) for name, seconds in script], seed)

    scripts = [[own[0], ("soap", 1 + n), ("rub", 7 - n), *own[3:]] for n, own in enumerate(takes.usual(6))]
    data = takes.dataset(tmp_path / "data", scripts, rows=alike)
    said = " ".join(
        run("train", data, "--out", tmp_path / "my model", "--fps", 2, "--epochs", 1).stdout.split()
    )
    verdict = kgaa.load(tmp_path / "my model").checkpoint.training["verdict"]
    assert {verdict["confusions"][0][key] for key in ("action", "taken_for")} == {"soap", "rub"}
    assert verdict["no_alerts_on"] and set(verdict["no_alerts_on"]) <= {"soap", "rub"}
    assert f"Now {verdict['now']:.0%} right, against {verdict['blind_now']:.0%} by the clock" in said
    assert "too poorly to alert on" in said and f"watch FILE.npy --model '{tmp_path}/my model'" in said


def test_evaluate_scores_the_following_beside_a_blind_baseline_on_new_videos(model, folder, tmp_path, run):
    scripts = [*takes.usual(2, first=5), script_of("wet rub soap dry", 9)]
    data = takes.dataset(tmp_path / "new", scripts)
    for file in data.glob("*/take*"):
        file.rename(file.with_stem(f"new{file.stem}"))
    result = run("evaluate", data, "--model", folder / "model", "--json", "--plot", tmp_path / "plot.svg")
    scores = json.loads(result.stdout)
    following = scores["following"]
    assert (
        following["now"] > 90 > following["blind_now"] > 20
        and following["segment_accuracy"] > following["now"]
    )
    assert following["segment_edit"] == following["segment_f1"] == 100 and following["next"] > 60
    assert [bool(own) for own in following["alerts"].values()] == [False, False, True]
    assert np.sum(following["confusion"]) == sum(seconds for script in scripts for _, seconds in script)
    assert (
        "prior" in {row["system"] for row in scores["means"]}
        and "Said" in (tmp_path / "plot.svg").read_text()
    )
    assert kgaa.evaluate(data, fps=2).mean(system="prior")


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 0.1, 0.5, 40]), min_size=2, max_size=150), st.integers(1, 149))
def test_a_moving_average_is_the_same_however_its_rows_come(seconds, cut):
    values, cut = np.random.default_rng(0).normal(size=(len(seconds), 3)), min(cut, len(seconds) - 1)
    first = Average.of(values[:cut], np.array(seconds[:cut]), 1.5, None)
    rest, plain = Average.of(values[cut:], np.array(seconds[cut:]), 1.5, first), np.zeros(3)
    for row, time in zip(values, seconds, strict=True):
        plain += (row - plain) * (1 - np.exp(-time / 1.5))
    assert rest.sums[-1] == pytest.approx(plain)
