"""Explanations, and the pictures, pages and files that are made from them."""

import csv
import json
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
import toy
import webvtt
from PIL import Image

import kgaa
from kgaa.errors import OptionError
from kgaa.knowledge.files import KITCHEN
from kgaa.reports.style import looks_of
from kgaa.types import Forecast, Segment, Step

SCRIPT = "<script>alert(1)</script>"


def texts_in(svg):
    return ["".join(text.itertext()) for text in ElementTree.parse(svg).findall(".//{*}text")]


def test_an_explanation_holds_anticipates_forecast_and_the_truth_changes_nothing(cache, clip):
    model = kgaa.load()
    forecast = model.anticipate(clip, objects="teabag", until=4)
    first = forecast.steps[0]
    truth = [(first.action.upper(), 0, first.end), ("juggle", first.end, 999)]
    why = model.explain(clip, objects="teabag", until=4, truth=truth)
    assert why.forecast == forecast and why.accuracy == pytest.approx((first.end - 4) / forecast.horizon)
    assert why.edges[0] == 4 and why.seen == ()  # a cup shows no step
    assert model.explain(clip, until=4, observed=[("Take Cup", 1, 9)]).seen == (Segment("take_cup", 1, 4),)
    assert [frame.seconds for frame in why.key_frames] in ([0, 1, 3], [0, 2, 3], [1, 2, 3], [0, 1, 2])
    assert all([box.label for box in frame.boxes] == ["cup"] for frame in why.key_frames)
    assert sum(chances[0] for chances in why.chances.values()) == pytest.approx(1, abs=0.001)


def test_an_objects_importance_is_what_changes_without_it(cache, clip, tmp_path):
    model = kgaa.load(detector=tiny.detr(tmp_path / "blind", "person"))
    both, one = (model.explain(clip, objects=things, alpha=0.1) for things in ("teabag,cup", "cup"))
    moved = np.mean(sum(abs(both.chances[action] - one.chances[action]) for action in both.chances)) / 2
    assert list(both.importance) == ["teabag", "cup"] and both.importance["teabag"] == pytest.approx(
        moved, abs=1e-4
    )
    assert moved > 0.3


def test_attention_is_shown_with_and_without_r(cache, clip):
    edges, guided, plain = kgaa.load().explain(clip, objects="teabag").attention
    assert guided.shape == plain.shape == (5, len(edges) - 1) and (edges[0], edges[-1]) == (0, 5)
    assert np.allclose([guided.sum(axis=1), plain.sum(axis=1)], 1) and abs(guided - plain).max() > 0.001


def test_the_command_writes_a_plot_a_report_and_the_steps(cache, clip, run, tmp_path):
    (tmp_path / "truth.csv").write_text("start;end;action\n0;9;Take Cup\n9;40;$\\frac{a$\n")
    files = [tmp_path / "out" / name for name in ("plot.SVG", "why.html", "steps.csv")]
    asking = "anticipate", clip, "--objects", "teabag", "--truth", tmp_path / "truth.csv"
    result = run(*asking, "--json", "--plot", files[0], "--report", files[1], "--export", files[2])
    assert (
        result.stdout == run(*asking[:4], "--json").stdout
        and "% of the forecast is right" in run(*asking).stdout
    )
    steps, texts = json.loads(result.stdout)["steps"], " ".join(texts_in(files[0]))
    assert all(words in texts for words in ("Truth", "take_cup", "$\\frac{a$", *(s["action"] for s in steps)))
    with files[2].open(newline="") as file:
        assert list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)) == steps
    assert "would be lost" in run(*asking, "--export", tmp_path / "truth.csv").stderr
    assert ".png, .svg, .pdf" in run("anticipate", "none.mp4", "--plot", "a.doc").stderr


def test_without_a_forecast_the_pictures_say_why(cache, clip, tmp_path):
    why = kgaa.load(detector=tiny.detr(tmp_path / "blind", "person")).explain(clip)
    kgaa.plot_forecast(why, tmp_path / "a.svg"), kgaa.write_report(why, tmp_path / "a.html")
    assert (
        "No forecast" in " ".join(texts_in(tmp_path / "a.svg"))
        and "No forecast" in (tmp_path / "a.html").read_text()
    )


@pytest.fixture
def browser(tmp_path):
    """Headless Chromium, in which no name resolves."""
    from selenium import webdriver

    program, driver = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    for flag in (*flags.split(), "disable-component-update", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def test_the_report_opens_with_no_error_and_no_request_and_labels_stay_text(cache, clip, tmp_path, browser):
    graph = tmp_path / "graph.yaml"
    graph.write_text(
        KITCHEN.read_text().replace("\nobjects:\n", f"\nobjects:\n  {SCRIPT}: {{affordances: [cuttable]}}\n")
    )
    clip = clip.rename(clip.with_name("<img src=x onerror=alert(2)>.mp4"))
    why = kgaa.load(graph=graph).explain(clip, objects=[SCRIPT, "teabag"], truth=[(SCRIPT, 0, 20)])
    steps = (replace(why.forecast.steps[0], action=SCRIPT), *why.forecast.steps[1:])
    kgaa.write_report(
        replace(why, forecast=replace(why.forecast, steps=steps)), page := tmp_path / "why.html"
    )

    browser.get_log("performance")
    browser.get(page.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {
        each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in asked if not url.startswith("data:")} == {page.as_uri()}
    assert browser.get_log("browser") == [] and browser.execute_script("return document.scripts.length") == 0
    assert (
        browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)")
        == [True] * 4
    )
    text = browser.execute_script("return document.body.innerText")
    assert text.count(SCRIPT) == 2 and clip.name in text


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_a_formula_stays_text_in_csv(tmp_path, label):
    kgaa.export_forecast(
        Forecast(0, 1, (Step(label, 0, 1, 0.5), Step('é, "b"', 1, 2, 1))), tmp_path / "a.csv"
    )
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["action"] for row in csv.DictReader(file)] == [f"'{label}", 'é, "b"']


def test_webvtt_reads_back_and_markup_stays_text(tmp_path):
    steps = Step("<b>a</b> --> &\n\nb", 59.9996, 3725.5, 0.25), Step("c", 3725.5, 3726, 1)
    kgaa.export_forecast(Forecast(0, 1, steps), tmp_path / "a.vtt")
    assert [(cue.start, cue.end, cue.text) for cue in webvtt.read(str(tmp_path / "a.vtt"))] == [
        ("00:01:00.000", "01:02:05.500", "<b>a</b> --> & b (25%)"),
        ("01:02:05.500", "01:02:06.000", "c (100%)"),
    ]


def test_48_actions_all_look_different_and_are_all_named(tmp_path):
    names = [f"step_{number}" for number in range(48)]
    assert len({look[1:] for look in looks_of(names).values()}) == 48
    steps = tuple(Step(name, 1 + number, 2 + number, 0.5) for number, name in enumerate(names))
    why = kgaa.Explanation(
        tmp_path, Forecast(1, 48, steps), (Segment(names[0], 0, 1),), edges=np.array([1, 49])
    )
    kgaa.plot_forecast(why, tmp_path / "a.svg")
    assert {f"{name}  {number}" for number, name in enumerate(names, 1)} <= set(texts_in(tmp_path / "a.svg"))


def test_graph_show_draws_every_node_or_the_ways_through_one(run, tmp_path):
    assert run("graph", "show", "--out", tmp_path / "all.svg").exit_code == 0
    assert set(kgaa.load_graph().names) <= set(texts_in(tmp_path / "all.svg"))
    run("graph", "show", KITCHEN, "--around", "Tomato", "--out", tmp_path / "part.svg")
    part = set(texts_in(tmp_path / "part.svg"))
    assert {"tomato", "cuttable", "knife", "cut_tomato"} <= part and "teabag" not in part
    with pytest.raises(OptionError, match="did you mean 'tomato'"):
        kgaa.plot_graph(kgaa.load_graph(), tmp_path / "a.png", around="tomatto")


def test_evaluate_plots_its_table_and_its_best_and_worst_videos(run, tmp_path):
    folder = toy.mstcn(tmp_path / "data")
    for task, action in {"shelf": "drill_wall", "lamp": "unpack_shelf"}.items():
        (tmp_path / "obs-0.3").mkdir(exist_ok=True)
        (tmp_path / "obs-0.3" / f"P0_{task}.txt").write_text(f"{action}\n" * (len(toy.frames_of(task)) // 2))
    asking = "evaluate", folder, "--fps", toy.FPS, "--split", 1, "--alpha", 0.3, "--plot"
    assert run(*asking, tmp_path / "a.svg", "--predictions", tmp_path).exit_code == 0
    titles = {
        "Best: P0_shelf, 30% observed, 80% right",
        "Worst: P0_lamp, 30% observed, 0% right",
        "repeat-last",
    }
    assert titles <= set(texts_in(tmp_path / "a.svg"))
    assert (
        run(*asking, tmp_path / "baselines.png").exit_code == 0
        and Image.open(tmp_path / "baselines.png").width == 1600
    )
