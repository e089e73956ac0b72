"""What is served is what is measured: filters, the built-in rules, and a new rule that is one class."""

import json
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import catalogue, clean, quick_fit

from nextlike import NextlikeError, Recommender
from nextlike.options import list_options
from nextlike.ranking.rules import RULES
from nextlike.ranking.rules.base import Rule

GENRES = catalogue().set_index("item_id").genre


@dataclass(frozen=True)
class AtMostTwo(Rule):
    """At most two items of each value of a column."""

    option = "at_most_two"

    group: np.ndarray

    @classmethod
    def from_option(cls, value, context):
        return cls(pd.factorize(context.item_column(value))[0])

    def rerank(self, sort_keys, query, scorer):
        place_in_group = pd.DataFrame(sort_keys.numpy().T).groupby(self.group).rank(method="first", ascending=False)
        sort_keys.numpy()[place_in_group.to_numpy().T > 2] = -np.inf
        return sort_keys


@pytest.fixture
def new_rule(monkeypatch):
    """The rule's line in `RULES`, and its keyword in `recommend`."""
    declared = list_options(Recommender.recommend)
    monkeypatch.setitem(declared, "at_most_two", replace(declared["where"], name="at_most_two"))
    RULES.append(AtMostTwo)
    yield
    RULES.remove(AtMostTwo)


@cache
def split():
    """Every user's last three events are later ones, and so are two of a user who is new."""
    log = clean()
    is_later = log.groupby("user_id").cumcount(ascending=False) < 3
    later = log[is_later & (log.user_id != "u02")]
    return log[~is_later], pd.concat([later, later.head(2).assign(user_id="newcomer")])


@cache
def fitted(name="fatrec"):
    return quick_fit(split()[0], name, item_features=catalogue())


def serve(model, k, **options):
    return pd.concat(model.recommend_in_chunks(split()[1].user_id.unique(), k, **options))


def measure(lists, k):
    """Precision and MRR of served lists, worked out apart from `evaluate`."""
    later = split()[1]
    hits = lists[lists["rank"] <= k].merge(later, left_on=["user", "item"], right_on=["user_id", "item_id"])
    users = later.user_id.nunique()
    return {f"precision@{k}": len(hits) / k / users, f"mrr@{k}": (1 / hits.groupby("user")["rank"].min()).sum() / users}


def assert_measured_as_served(**options):
    plain, steered = (fitted().evaluate(split()[1], k=[3, 8], **given)["test"] for given in ({}, options))
    lists = serve(fitted(), 8, **options)
    expected = measure(lists, 3) | measure(lists, 8)
    assert {name: steered[name] for name in expected} == pytest.approx(expected)
    assert plain != steered
    assert steered["auc"] == plain["auc"]


@pytest.mark.parametrize(
    "options",
    [
        {"tail": 1},
        {"rank_by": "like"},
        {"rank_by": "next"},
        {"rank_by": "both", "tail": 1},
        {"where": ["genre=Horror"]},
        {"seen": "only"},
        {"among": ["i01", "i05", "i09"], "exclude": ["i05"]},
    ],
    ids=str,
)
def test_evaluate_scores_the_lists_that_recommend_gives(options):
    assert_measured_as_served(**options)


@pytest.mark.parametrize("option", ["among", "exclude"])
def test_pairs_reach_their_own_users_in_evaluate(option):
    assert_measured_as_served(**{option: split()[1][["user_id", "item_id"]].iloc[::-2]})


def test_a_new_rule_is_served_and_measured(new_rule):
    lists = serve(fitted(), 10, at_most_two="genre")
    assert lists.groupby(["user", lists.item.map(GENRES)]).size().max() == 2
    assert_measured_as_served(at_most_two="genre")
    with pytest.raises(NextlikeError, match="no item column 'colour'"):
        serve(fitted(), 10, at_most_two="colour")


def test_a_rule_changes_no_score(new_rule):
    scores = serve(fitted(), 31).set_index(["user", "item"]).score
    steered = serve(fitted(), 10, at_most_two="genre", tail=1, rank_by="both").set_index(["user", "item"]).score
    assert steered.tolist() == pytest.approx(scores[steered.index].tolist(), abs=1e-5)


def test_baselines_obey_filters_and_constraints_but_not_tail(new_rule):
    def evaluate(**options):
        result = fitted("counter").evaluate(split()[1], **options)
        return result["test"]["recall@10"], result["baselines"]["counter"]["recall@10"]

    _, unsteered = evaluate()
    for options in ({"where": ["genre=Horror"]}, {"at_most_two": "genre"}):
        model, baseline = evaluate(**options)
        assert model == baseline != unsteered
    assert evaluate(tail=1)[1] == unsteered


def test_a_held_out_item_loses_a_tie_within_a_rule_too(new_rule):
    """Six items of one genre are equally popular, and a stranger takes the one that `recommend` would list first."""
    log = pd.DataFrame({"user": np.arange(60) // 2, "item": np.arange(60) % 6, "time": np.arange(60)})
    model = quick_fit(log, "popular", item_features=pd.DataFrame({"item": range(6), "genre": "Drama"}))
    first = next(model.recommend_in_chunks(history=[], at_most_two="genre")).item[0]
    later = pd.DataFrame({"user": [99], "item": [first], "time": [100]})
    assert model.evaluate(later)["test"]["mrr@10"] == pytest.approx(1 / 6)
    assert model.evaluate(later, at_most_two="genre")["test"]["mrr@10"] == 0


def test_the_command_takes_the_steering_options(cli):
    fitted().save("model")
    split()[1].to_csv("later.csv", index=False)
    printed = cli("evaluate", "model", "later.csv", "--where", "genre=Horror", "--tail", "0.5", "--json")
    expected = fitted().evaluate("later.csv", where=["genre=Horror"], tail=0.5)["test"]
    assert json.loads(printed.out)["test"] == pytest.approx(expected)


def test_bad_steering_is_refused():
    later = split()[1]
    with pytest.raises(NextlikeError, match="tail must be from 0 to 1"):
        fitted().evaluate(later, tail=2)
    with pytest.raises(TypeError, match="no keyword 'history'"):
        fitted().evaluate(later, history=["i01"])
    with pytest.raises(NextlikeError, match="on likes and not on lists, so leave out tail"):
        fitted("fm").evaluate(later, tail=0.5)
    assert fitted("fm").evaluate(later, tail=0.0, seen="auto", among=None)["test"]["auc"] > 0


def test_a_filter_that_leaves_nothing_scores_zero():
    assert fitted().evaluate(split()[1], exclude=GENRES.index.tolist())["test"]["ndcg@10"] == 0
