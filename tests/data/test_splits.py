"""Which events train, validate and test, and what happens when a log leaves too few for one of them."""

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, clean, quick_fit, shop
from hypothesis import given, settings
from hypothesis import strategies as st
from simulators import fit_table, leavers

import nextlike
from nextlike import NextlikeError
from nextlike.data.events import Events
from nextlike.data.splits import TEST, TRAIN, VALIDATION, Rule, split
from nextlike.sklearn import NextlikeClassifier

RULES = [Rule("last", 1), Rule("last", 3), Rule("time", 0.3), Rule("time", 0, 3), Rule("midway", 0.3)]
RULES += [Rule("random", 0.4), Rule("random", 0.4, whole_pairs=True)]


def plan(data, **options):
    return nextlike.fit(data, dry_run=True, quiet=True, **options)


def sizes(plan):
    return np.bincount(plan.part, minlength=3).tolist()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6), st.integers(1, 5), st.integers(0, 3)), min_size=1))
def test_no_split_cuts_a_basket_or_trains_on_the_future(rows):
    user, time, item, kind = np.array(sorted(rows)).T
    events = Events.build(4, user, item, time=time, basket=time, kind=kind)
    for rule in RULES:
        part = split(events, rule)
        assert (np.diff(part)[~events.opens[1:]] == 0).all()
        if rule.kind != "random":
            assert (np.diff(part)[np.diff(user) == 0] >= 0).all()
        if rule.kind == "time":
            assert (np.diff(part[np.argsort(time)]) >= 0).all()
        if rule.whole_pairs:
            assert pd.Series(part).groupby([user, item]).nunique().max() == 1
        if rule.instant:
            assert ((part == TEST) == (time >= rule.instant)).all()


def test_last_counts_baskets():
    part = plan(shop(), split="last:2").part
    assert (part.reshape(40, 32) == np.repeat([TRAIN, VALIDATION, TEST], [16, 8, 8])).all()


def test_shares():
    assert sizes(plan(clean(), split="time:0.2")) == [420, 60, 120]
    assert sizes(plan(clean(), split="random:0.2")) == pytest.approx([420, 60, 120], abs=25)


def test_a_date_is_one_cut_for_everybody():
    log = clean()
    after = log.timestamp >= pd.Timestamp("2024-02-01").timestamp()
    assert ((plan(log, split="time:2024-02-01").part == TEST) == after).all()


def test_a_random_split_keeps_a_purchase_with_its_view():
    rows = [
        (user, item, event, START + item * DAY + second)
        for user in range(30)
        for item in range(8)
        for second, event in enumerate(["view", "purchase"][: 1 + (user + item) % 2])
    ]
    chosen = plan(pd.DataFrame(rows, columns=["user", "item", "event_type", "timestamp"]), split="random:0.3")
    events = chosen.problem.histories.events
    assert min(sizes(chosen)) > 0
    assert pd.Series(chosen.part).groupby([events.user, events.item]).nunique().max() == 1


@pytest.mark.parametrize(("users", "label"), [(499, "last:1"), (500, "time:0.1")])
def test_the_default_is_one_cut_in_time_given_enough_returning_users(users, label):
    step, user = np.divmod(np.arange(users * 10), users)
    log = pd.DataFrame({"user": user, "item": (user + step) % 50, "timestamp": START + step * DAY + user})
    assert plan(log).split == label


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        *((spec, "Cannot read") for spec in ["", "last", "last:0", "last:1.5", "random:2", "time:x", "first:1"]),
        ("time:2020-01-01", "no events to train on"),
        ("time:2030-01-01", "no events to test on"),
        ("last:14", "no next item to train on"),
    ],
)
def test_refusals(spec, cause):
    with pytest.raises(NextlikeError, match=cause):
        plan(clean(), split=spec)


@pytest.mark.parametrize("spec", ["last:1", "time:0.1", "midway:0.1"])
def test_a_log_without_times_has_no_last_events(spec):
    with pytest.raises(NextlikeError, match="needs times"):
        plan(clean().drop(columns="timestamp"), split=spec)


def test_sessions_of_two_events_leave_most_steps_to_train_on():
    assert sizes(plan(clean().groupby("user_id").head(2))) == [64, 8, 8]


def test_with_nothing_to_validate_on_all_epochs_run():
    log = clean().groupby("user_id").head(2)
    facts = quick_fit(log, epochs=5, split="last:1", model="arfm").inspect()
    assert (facts["training"]["validation"], facts["training"]["best_epoch"]) == ([], 5)
    assert "nothing to validate on" in "".join(facts["guesses"])


def test_a_default_split_that_leaves_nothing_to_learn_is_given_up():
    log = clean()
    model = quick_fit(log.assign(rating=log.rating.where(log.index % 15 == 14)))
    assert (model.evaluation["split"], "test" in model.evaluation) == ("none", False)
    assert "would leave no likes to train on" in "".join(model.inspect()["guesses"])
    assert "cannot be judged" in repr(model.evaluation)


def test_likes_are_judged_at_random_where_nobody_comes_back():
    log = clean()
    evaluation = quick_fit(log.assign(user_id=log.index), "arfm").evaluation
    assert (evaluation["split"], "auc" in evaluation["test"]) == ("random:0.1", True)


@pytest.mark.parametrize("days", [0, 60, 2000])
@pytest.mark.parametrize("as_clicks", [False, True], ids=["funnel", "impressions"])
def test_held_out_outcomes_are_as_common_as_any_others(days, as_clicks):
    log = leavers(users=8000, days=days)
    if as_clicks:
        log = log.groupby(["user", "item"], as_index=False).agg(time=("time", "min"), clicked=("event", "size"))
        log["clicked"] -= 1
    chosen = plan(log, model="sasrec")
    label = chosen.problem.histories.events.label
    rates = [label[(chosen.part == part) & (label >= 0)].mean() for part in (TRAIN, VALIDATION, TEST)]
    assert rates == pytest.approx([0.1, 0.1, 0.1], abs=0.015)  # of last events, half are purchases


def test_midway_holds_out_its_share():
    train, validate, test = sizes(plan(leavers(), split="midway:0.2"))
    assert np.array([validate, test]) / (train + validate + test) == pytest.approx([0.1, 0.2], abs=0.05)


def noise(rows=1500, columns=5, values=300):
    rng = np.random.default_rng(0)
    cells = {f"c{number}": np.char.add("v", rng.integers(values, size=rows).astype(str)) for number in range(columns)}
    return pd.DataFrame(cells).assign(label=rng.integers(2, size=rows))


def twice(table):
    return pd.concat([table, table]).sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (twice(noise()), {}),
        (twice(noise()).assign(id=range(3000)), {}),
        (twice(noise()).assign(serial=range(3000)), {}),
        (twice(noise()).assign(timestamp=START + np.arange(3000) * 60), {"split": "time:0.1"}),
        (twice(noise(columns=2).rename(columns={"c0": "user", "c1": "item", "label": "clicked"})), {"model": "arfm"}),
    ],
    ids=["copies", "with a row id", "with a row id read as a number", "cut in time", "a log read as a table"],
)
def test_no_copy_of_a_training_row_is_held_out(table, options):
    chosen = plan(table, **options)
    events = chosen.problem.histories.events
    features = events.context.tokens[:, : 5 * ("c0" in table)].T
    assert pd.Series(chosen.part).groupby([events.user, events.item, *features]).nunique().max() == 1
    assert min(sizes(chosen)) > 0


def test_random_labels_twice_cannot_be_told():
    table = twice(noise(rows=3000))
    assert fit_table(table).evaluation["test"]["auc"] == pytest.approx(0.5, abs=0.06)
    classifier = NextlikeClassifier(settings={"epochs": 8}).fit(table.drop(columns="label"), table["label"])
    assert classifier.model_.evaluation["test"]["auc"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("shape", ["three yes/no columns", "a label that they decide", "stores with attributes"])
def test_rows_that_are_equal_by_chance_are_split_one_by_one(shape):
    table = noise(rows=3000, columns=3, values=2)
    if shape == "a label that they decide":
        table["label"] = (table["c0"] == table["c1"]).astype(int)
    if shape == "stores with attributes":
        stores = noise(rows=200, values=20).drop(columns="label")
        table = stores.sample(3000, replace=True, random_state=0, ignore_index=True).assign(label=table["label"])
    assert (plan(table).part == plan(noise(rows=3000)).part).all()


@pytest.mark.parametrize("rated", [False, True], ids=["masked", "rated"])
def test_a_random_split_keeps_a_users_item_on_one_side(rated):
    log = clean() if rated else clean().drop(columns="rating")
    again = log[:: 2 if rated else 30]
    chosen = plan(pd.concat([log, again.assign(timestamp=again.timestamp + 1)]), split="random:0.4")
    events = chosen.problem.histories.events
    assert pd.Series(chosen.part).groupby([events.user, events.item]).nunique().max() == 1
