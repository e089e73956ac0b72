"""The HTML report: its numbers, and the page as Chromium shows it."""

import re
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, catalogue, quick_fit, shop
from log_helpers import CASES
from report_helpers import find_layout_faults, visiting
from simulators import customers

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.data.events import Events
from nextlike.experiments.diagnostics import filter_gains
from nextlike.experiments.report import breakdowns, charts
from nextlike.experiments.report.opening import advise, describe_lists

MARKUP = "</title></svg><img src=x onerror=document.title='ran'> $\\frac$ {{ 7 * 7 }} &amp;"
ALWAYS = ["All figures", "What the names mean", "How it was measured"]


@pytest.fixture
def visit(browser):
    with ExitStack() as stack:
        yield lambda path: stack.enter_context(visiting(browser, path))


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
    assert "the best simple method, counter" in page.inner_text("h1")
    hits = 10 * comparison.means["precision@10"]
    tiles = page.locator(".tile").all_inner_texts()
    assert f"{hits['fatrec']:.2f} hits in a list of 10, against {hits['counter']:.2f} for counter" in tiles[0]
    auc = comparison.means["auc"]
    assert f"{auc['fatrec']:.1%} of yes/no pairs in the right order (AUC), against {auc['bias']:.1%}" in tiles[1]
    assert {"ndcg@10", "auc", "counter", "bias"} <= set(page.locator("dt").all_inner_texts())
    assert page.locator("h2").all_inner_texts() == [
        *("What fatrec gains", "The comparison", "Example lists", "Training", "Calibration"),
        *("By history length and item popularity", "The tail trade-off", "The learned filter", "The data", *ALWAYS),
    ]
    assert [chart.bounding_box()["height"] > 150 for chart in page.locator("svg").all()] == [True] * 13
    row = page.locator(".intervals").first.locator(".row", has_text="fatrec")
    lead = comparison.differences.query("model == 'fatrec' and against == 'counter'").iloc[0]
    figures = f"{comparison.means['ndcg@10']['fatrec']:.4f} {lead.difference:+.4f} {lead.low:+.4f} to {lead.high:+.4f}"
    assert row.inner_text().replace("\N{MINUS SIGN}", "-").split()[1:] == figures.split()
    zero, bar = (row.locator(part).first.bounding_box() for part in (".zero", ".bar"))
    assert (bar["x"] - zero["x"]) / bar["width"] == pytest.approx(lead.low / (lead.high - lead.low), rel=0.05)
    offers = page.locator("article ol li").all_inner_texts()
    assert len(offers) == 15
    assert all(re.match(r"Film i\d\d.*\n\d+% to like it", offer) for offer in offers)
    assert any("because of Film i" in offer for offer in offers)
    assert not re.search(r"\bu\d\d\b", report.read_text())
    assert find_layout_faults(page) == []


def test_a_shops_page_has_the_figures_that_fit_prints(visit, tmp_path):
    """With stored rules, after one epoch, and with orders of no customer."""
    log = shop()
    log.loc[log.index % 400 < 40, "customer_id"] = None
    rules = {"block": [{"items": log.product_id.value_counts().index[:3].tolist()}]}
    evaluation = quick_fit(log, rules=rules, report=tmp_path / "r.html").evaluation
    page = visit(tmp_path / "r.html")
    best = max(evaluation["baselines"], key=lambda name: evaluation["baselines"][name]["ndcg@10"])
    assert f"the best simple method, {best}" in page.inner_text("h1")
    rows = page.locator(".intervals .row")
    for name, metrics in {"fatrec": evaluation["test"], **evaluation["baselines"]}.items():
        row = rows.filter(has=page.get_by_text(name, exact=True))
        assert row.locator(".value").inner_text() == f"{metrics['ndcg@10']:.4f}"
    cart = evaluation["questions"]["cart_1"]
    assert f"{10 * cart['model']:.2f} hits" in page.locator(".tile", has_text="What goes with one item").inner_text()
    assert page.locator(".tile").count() == 1 + len(evaluation["questions"])
    assert "Training" not in headings(tmp_path / "r.html")
    assert find_layout_faults(page) == []


def test_a_page_says_that_minutes_cut_the_training_short(tmp_path):
    quick_fit(CLEAN, epochs=500, minutes=0.001, report=tmp_path / "r.html")
    assert "--minutes cut the training of fatrec short" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict", "words"),
    [
        (3.11, 2.77, "better", "Ship m. Its lists held 12% more of what users bought next than those of s."),
        (3, 1, "better", "Ship m. Its lists held 3.0 times as much of what users bought next as those of s."),
        (1, 1.1, "better", "Ship m. It ranked what users bought next higher than s."),
        (1, 0, "better", "Ship m. It ranked what users bought next higher than s."),
        (1, 2, "worse", "Do not ship m. Its lists held 50% less of what users bought next than those of s."),
        (2, 1, "unclear", "No clear reason to ship m. This test cannot tell its lists from those of s."),
    ],
)
def test_the_headline_does_not_flatter(ours, theirs, verdict, words):
    gain = describe_lists(ours=ours, theirs=theirs, other="s", verdict=verdict, verb="bought")
    assert f"{advise('m', verdict)} {gain}" == words


def test_crowded_labels_do_not_collide(browser):
    groups = [f"{1_000 * n:,} to {1_000 * n + 999:,}" for n in range(7)]
    breakdown, pens = breakdowns.Breakdown(groups, [12_345] * 7, {"m": np.arange(7)}), charts.choose_pens("m", ())
    draws = [
        lambda axes: charts.draw_groups(axes, breakdown, pens),
        lambda axes: charts.draw_scatter(axes, (np.array([1e4, 9e5]), np.array([1, 2])), log_y=True),
        lambda axes: charts.draw_trade_off(axes, {"m": (np.array([0, 0, 1]), np.ones(3))}, pens, (0, 0.25, 1)),
    ]
    drawn = [charts.make_chart("", "", draw, x_label="x", y_label="y", legend=(), width=3.4) for draw in draws]
    with browser.new_page() as page:
        page.set_content("".join(chart.svg for chart in drawn))
        assert find_layout_faults(page) == []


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
    events = Events.build(5, np.array([1, 1, 1, 2, 3, 4]), np.array([1, 2, 3, 1, 1, 4]))  # user 4 is anonymous
    popularity, activity, both = (np.array(points).tolist() for points in breakdowns.count_long_tail(events, 4))
    assert (popularity, activity, both) == ([[1, 3], [3, 1]], [[1, 3], [2, 1]], [[1, 3], [3, 5 / 3]])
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
    sections = ["What arfm gains", "The comparison", "The columns that matter", "Calibration", *ALWAYS]
    assert headings(tmp_path / "r.html") == sections
    page = visit(tmp_path / "r.html")
    assert MARKUP in page.locator(".column").all_text_contents()
    assert "a row where churn " in page.inner_text("h1")
    assert re.findall(r"\b(?:like[sd]?|events?|ndcg|users?|items?)\b", page.inner_text("body").lower()) == []
    assert find_layout_faults(page) == []


def test_with_nothing_held_out(tmp_path):
    log = pd.DataFrame({"user_id": ["a", "a"], "item_id": ["x", "y"], "timestamp": [1_700_000_000, 1_700_090_000]})
    quick_fit(log, "popular", report=tmp_path / "r.html")
    assert "<h1><b>No events could be held out" in (tmp_path / "r.html").read_text()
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
