"""The figures, against scikit-learn and against sums done by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as oracle

from nextlike import NextlikeError
from nextlike.api.summary import Evaluation
from nextlike.evaluation import metrics
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.experiments.report.breakdowns import group_edges

examples = settings(max_examples=50, deadline=None, derandomize=True)
probabilities = st.sampled_from([0.25, 0.5, 0.75]) | st.floats(2**-20, 1 - 2**-20, width=32)  # with many ties


@examples
@given(st.lists(st.tuples(st.booleans(), probabilities), min_size=1, max_size=30))
def test_like_metrics(rows):
    liked, like = np.array([row[0] for row in rows]), np.array([row[1] for row in rows], np.float32)
    yes = like > 0.5
    expected = {
        "logloss": oracle.log_loss(liked, like.astype(float), labels=[False, True]),
        "accuracy": oracle.accuracy_score(liked, yes),
    }
    if liked.any() and not liked.all():
        expected["auc"] = oracle.roc_auc_score(liked, like)
    if yes.any():
        expected["precision"] = oracle.precision_score(liked, yes)
    if liked.any():
        expected["recall"] = oracle.recall_score(liked, yes)
    figures = metrics.like_metrics(liked, like)
    del figures["ece"]
    assert figures == pytest.approx(expected)


@examples
@given(st.lists(st.sets(st.integers(0, 14), min_size=1), min_size=1, max_size=4), st.integers(1, 12))
def test_list_figures(taken, k):
    """Everybody's list is items 0 to 14, of which the first k count."""
    wanted = np.array([[item in own for item in range(15)] for own in taken])
    row, item = np.nonzero(np.ones((len(taken), 15)))
    by_user = metrics.per_user(row, item + 1, wanted[row, item], wanted.sum(1), k)
    scores = np.tile(-np.arange(15), (len(taken), 1))
    assert {name: values.mean() for name, values in by_user.items()} == pytest.approx(
        {
            f"hr@{k}": wanted[:, :k].any(1).mean(),
            f"ndcg@{k}": oracle.ndcg_score(wanted, scores, k=k),
            f"precision@{k}": oracle.precision_score(wanted, scores > -k, average="samples"),
            f"recall@{k}": oracle.recall_score(wanted, scores > -k, average="samples"),
            f"mrr@{k}": np.mean([1 / (min(own) + 1) if min(own) < k else 0 for own in taken]),
            f"map@{k}": np.mean([average_precision(own, k) for own in taken]),
        }
    )


def average_precision(taken, k):
    ranks = sorted(item + 1 for item in taken if item < k)
    return sum(hits / rank for hits, rank in enumerate(ranks, 1)) / min(len(taken), k)


@pytest.mark.parametrize(
    ("k", "cutoffs"), [(None, (10,)), (np.int64(5), (5,)), ("20, 5", (20, 5)), ([5, 20, 5], (5, 20))]
)
def test_cutoffs_are_read_in_their_order(k, cutoffs):
    assert parse_cutoffs(k) == cutoffs


@pytest.mark.parametrize("k", [0, -1, 2.5, True, "", "5,", "ten", [], [5, None]])
def test_a_bad_cutoff_is_refused(k):
    with pytest.raises(NextlikeError, match="whole numbers from 1"):
        parse_cutoffs(k)


def test_a_short_or_empty_list_is_still_judged_out_of_k():
    by_user = metrics.per_user(np.array([0]), np.array([1]), np.array([True]), np.array([1, 1]), 10)
    assert (by_user["precision@10"].tolist(), by_user["ndcg@10"].tolist()) == ([0.1, 0], [1, 0])


def test_calibration_error_weighs_each_bin_by_its_rows():
    liked, like = np.array([True, False, False, False]), np.array([0.22, 0.28, 0.25, 1.0])
    assert metrics.calibration_error(liked, like) == pytest.approx((abs(0.75 - 1) + 1) / 4)


def test_coverage_and_tail():
    counts = np.array([0, 100, 4, 3, 2, 1, 0])
    assert metrics.spread(np.array([1, 1, 2, 6]), counts, 10) == {"coverage@10": 0.4, "tail_share@10": 0.5}


def test_items_that_tie_share_the_head():
    def tail_share(listed, counts):
        return metrics.spread(np.array(listed), np.array(counts), 10)["tail_share@10"]

    four_tie_for_two_places = [9] * 4 + [1] * 6
    assert [tail_share(listed, four_tie_for_two_places) for listed in ([0, 1], [2, 3], [4, 5])] == [0.5, 0.5, 1]
    assert tail_share([0, 7], [3] * 10) == pytest.approx(0.8)
    assert tail_share([0], [9] + [1] * 9) == 0


def test_a_common_amount_does_not_swallow_a_breakdowns_other_groups():
    assert group_edges(np.array([1] * 80 + [50] * 20)).tolist() == [1, 50, 51]
    assert group_edges(np.arange(8)).tolist() == [0, 2, 4, 6, 8]
    assert group_edges(np.array([3] * 8)).tolist() == [3, 4]


def test_a_lost_comparison_is_said():
    baselines = {"popular": {"ndcg@10": 0.3}, "bias": {"auc": 0.6, "accuracy": 0.9}, "always-like": {"accuracy": 0.8}}
    test = {"n": 50, "ndcg@10": 0.2, "auc": 0.7, "accuracy": 0.75}
    assert Evaluation(model="fatrec", test=test, baselines=baselines).verdicts() == [
        "fatrec loses to the baseline popular on ndcg@10: 0.2000 against 0.3000.",
        "fatrec loses to the baseline always-like on accuracy: 0.7500 against 0.8000.",
    ]
