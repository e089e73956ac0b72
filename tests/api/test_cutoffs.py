"""`--k`: list metrics at the user's cut-offs, in every command that scores."""

import re
from pathlib import Path

import pytest
from fit_helpers import CLEAN, clean, quick_fit

import nextlike


def cutoffs_in(text: object) -> set[str]:
    return set(re.findall(r"[a-z]@(\d+)", str(text)))


def test_fit_evaluate_and_update(cli):
    is_later = clean().groupby("user_id").cumcount() >= 13
    clean()[~is_later].to_csv("train.csv", index=False)
    clean()[is_later].to_csv("later.csv", index=False)
    fitted = cli("fit", "train.csv", "--model", "counter", "--k", "5,20", "-o", "m").csv()
    assert cutoffs_in(list(fitted)) == {"5", "20"}
    assert {"mrr@5", "map@5", "mrr@20", "map@20"} <= set(fitted)
    assert fitted["recall@5"].sum() < fitted["recall@20"].sum()
    default = cli("evaluate", "m", "later.csv", "--json").json()
    evaluated = cli("evaluate", "m", "later.csv", "--k", "3,10", "--json").json()
    assert (cutoffs_in(default), cutoffs_in(evaluated)) == ({"10"}, {"3", "10"})
    assert default["test"].items() <= evaluated["test"].items()
    assert cli("update", "m", "later.csv", "--k", "3,10", "--json").json()["test"] == evaluated["test"]


def test_the_first_cutoff_decides_the_verdict():
    assert "loses to the baseline counter on ndcg@7" in repr(quick_fit(CLEAN, "popular", k=[7, 3]).evaluation)


def test_compare_and_its_report(tmp_path):
    options = {"seeds": 1, "settings": {"epochs": 1}, "output": tmp_path / "out.csv", "quiet": True}
    default = nextlike.compare(CLEAN, "sasrec", **options)
    comparison = nextlike.compare(CLEAN, "sasrec", k=[20, 5], report=tmp_path / "r.html", **options)
    assert cutoffs_in(repr(default)) == {"10"}
    assert cutoffs_in(repr(comparison)) == cutoffs_in((tmp_path / "r.html").read_text()) == {"5", "20"}
    assert cutoffs_in(comparison.verdict) == cutoffs_in(set(comparison.differences.figure)) == {"20"}
    assert "Share found in the top 20" in (tmp_path / "r.html").read_text()
    assert comparison.means["mrr@5"]["sasrec"] <= default.means["mrr@10"]["sasrec"]


@pytest.mark.parametrize("k", ["0", "5,x", ""])
def test_a_wrong_cutoff_is_refused(cli, k):
    assert "whole numbers from 1" in cli("fit", CLEAN, "--k", k, "-o", "m").refusal()
    assert not Path("m").exists()
