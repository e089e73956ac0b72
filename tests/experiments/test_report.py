"""The HTML report: its numbers, and the page as Chromium shows it."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, catalogue, quick_fit
from log_helpers import CASES
from simulators import customers

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.data.events import Events
from nextlike.experiments.diagnostics import filter_gains
from nextlike.experiments.report import breakdowns

MARKUP = "</title></svg><img src=x onerror=document.title='ran'> $\\frac$ {{ 7 * 7 }} &amp;"
ALWAYS = ["All figures", "How it was measured"]


@pytest.fixture
def visit(browser):
    """Opens a report offline. It must ask for nothing else, and cause no message in the console."""
    page, requests, messages = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))

    def opened(path):
        page.goto(Path(path).resolve().as_uri())
        assert (len(requests), messages, page.locator("script, img, iframe, a").count()) == (1, [], 0)
        return page

    yield opened
    page.close()


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    report = tmp_path_factory.mktemp("report") / "report.html"
    options = {"item_features": catalogue(), "split": "time:0.2", "settings": {"epochs": 2}, "quiet": True}
    return nextlike.compare(CLEAN, "fatrec,din,popular", seeds=1, report=report, **options), report


def headings(path) -> list[str]:
    return re.findall("<h2>(.*)</h2>", Path(path).read_text())


def test_the_page_of_a_comparison(visit, compared):
    comparison, report = compared
    page = visit(report)
    assert page.inner_text("h1") == comparison.verdict
    assert page.locator("h2").all_inner_texts() == [
        *("The comparison", "Training", "Calibration", "By history length and item popularity"),
        *("The tail trade-off", "The learned filter", "The data", "Example lists", *ALWAYS),
    ]
    assert [chart.bounding_box()["height"] > 150 for chart in page.locator("svg").all()] == [True] * 13
    row = page.locator(".intervals").first.locator("tbody tr", has_text="fatrec")
    lead = comparison.differences.query("model == 'fatrec' and figure == 'ndcg@10'").iloc[0]
    figures = f"{comparison.means['ndcg@10']['fatrec']:.4f} {lead.difference:+.4f} {lead.low:+.4f} to {lead.high:+.4f}"
    assert row.inner_text().split()[1:] == figures.split()
    zero, bar = (row.locator(part).first.bounding_box() for part in (".zero", ".bar"))
    assert (bar["x"] - zero["x"]) / bar["width"] == pytest.approx(lead.low / (lead.high - lead.low), rel=0.05)
    offers = page.locator("article ol li").all_inner_texts()
    assert len(offers) == 15
    assert all(re.match(r"Film i\d\d.*\n\d+% to like it", offer) for offer in offers)
    assert any("because of Film i" in offer for offer in offers)
    assert not re.search(r"\bu\d\d\b", report.read_text())
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_breakdowns_add_up_to_the_table(compared):
    standings, means = compared[0].standings, compared[0].means
    by_history, by_popularity = breakdowns.ndcg_by_history(standings), breakdowns.recall_by_popularity(standings)
    for name in ("fatrec", "popular", "counter"):
        assert np.average(by_history.values[name], weights=by_history.sizes) == pytest.approx(means["ndcg@10"][name])
        hits = means["precision@10"][name] * 10 * sum(by_history.sizes)
        assert by_popularity.values[name] @ by_popularity.sizes == pytest.approx(hits)
    assert by_popularity.values["popular"][0] < by_popularity.values["popular"][-1]
    assert sum(breakdowns.auc_by_history(standings).sizes) == 120
    dial = standings.runs["fatrec"][0].diagnostics["tail"]
    assert dial[0]["ndcg@10"] == pytest.approx(means["ndcg@10"]["fatrec"])
    assert dial[0]["tail_share@10"] < dial[-1]["tail_share@10"]


def test_the_numbers_behind_the_pictures():
    events = Events.build(4, np.array([1, 1, 1, 2, 3]), np.array([1, 2, 3, 1, 1]))
    popularity, activity, both = (np.array(points).tolist() for points in breakdowns.count_long_tail(events))
    assert (popularity, activity, both) == ([[1, 3], [2, 1]], [[1, 3], [2, 1]], [[1, 3], [3, 5 / 3]])
    like, liked = np.repeat([0.25, 0.55, 0.9], [8, 1, 10]), np.arange(19) % 4 == 0
    assert np.array(breakdowns.bin_probabilities(liked, like)) == pytest.approx(np.array([[0.25, 0.9], [0.25, 0.2]]))
    # A step plus the one before it doubles what lasts and cancels what alternates; a step minus it does the reverse.
    assert filter_gains(np.array([[0, 0], [1, -1]]))[[0, -1]] == pytest.approx(np.array([[2, 0], [0, 2]]))


def test_ids_stay_text_and_sections_that_do_not_apply_are_left_out(visit, cli):
    log = pd.read_csv(CASES / "ids_formula_html.csv", dtype=str).drop(columns="rating")
    log.assign(item_id=log.item_id + MARKUP).to_csv("<b>log.csv", index=False)
    words = ("fit", "<b>log.csv", "--set", "epochs=1", "--set", "filter=false", "--json")
    reported, plain = cli(*words, "--report", "r.html", "-o", "a").json(), cli(*words, "-o", "b").json()
    assert reported["test"] == plain["test"]
    assert cli("recommend", "a", "--all").out == cli("recommend", "b", "--all").out
    page = visit("r.html")
    assert page.title() == "nextlike report: <b>log.csv"
    titles = page.locator("article ol b, article ul li, article q").all_text_contents()
    assert len(titles) >= 30
    assert set(titles) <= set(log.item_id + MARKUP)
    assert not [user for user in set(log.user_id) - set(log.item_id) if user in page.inner_text("body")]
    assert not {"Calibration", "The learned filter"} & set(headings("r.html"))
    assert "AUC" not in page.inner_text("body")


def test_the_page_of_a_table(visit, tmp_path):
    table = customers(600)[0].rename(columns={"plan": MARKUP})
    quick_fit(table, "arfm", label_col="churn", report=tmp_path / "r.html")
    assert headings(tmp_path / "r.html") == [
        "The comparison",
        "Training",
        "Calibration",
        "The columns that matter",
        *ALWAYS,
    ]
    assert MARKUP in visit(tmp_path / "r.html").locator("tbody th").all_text_contents()


def test_with_nothing_held_out(tmp_path):
    log = pd.DataFrame({"user_id": ["a", "a"], "item_id": ["x", "y"], "timestamp": [1_700_000_000, 1_700_090_000]})
    quick_fit(log, "popular", report=tmp_path / "r.html")
    assert "<h1>No events could be held out" in (tmp_path / "r.html").read_text()
    assert headings(tmp_path / "r.html") == ["The data", *ALWAYS]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--report absent/r.html", "no folder"),
        ("--report r.pdf", "End it in .html"),
        ("--report r.html -o r.html", "two outputs"),
        ("--report r.html", "pip install 'nextlike[report]'"),
    ],
)
def test_mistakes_are_refused_before_training(cli, monkeypatch, options, cause):
    monkeypatch.delattr(TrainingRun, "run")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert cause in cli("fit", CLEAN, *options.split()).refusal()
