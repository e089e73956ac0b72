"""`backtest`: rolling periods that see only their past, other systems' lists, revenue, intervals and the report."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import clean
from report_helpers import find_layout_faults, visiting

import nextlike
from nextlike import NextlikeError

MONDAY = pd.Timestamp("2024-01-01")
WEEKS = 6
FIRST, SECOND = MONDAY + pd.Timedelta(weeks=4), MONDAY + pd.Timedelta(weeks=5)  # the starts of the two periods
TINY = {"settings": {"width": 16, "layers": 1, "epochs": 1}}


@cache
def orders() -> pd.DataFrame:
    """28 customers' weekly orders, each on their own weekday: two staples, and two other things."""
    rng, rows = np.random.default_rng(0), []
    for customer in range(28):
        for week in range(WEEKS):
            items = [2 * customer % 20, (2 * customer + 1) % 20, *rng.choice(np.arange(20, 40), 2, replace=False)]
            time = MONDAY + pd.Timedelta(weeks=week, days=customer % 7, hours=10, minutes=customer)
            rows += [(f"c{customer}", f"o{customer}-{week}", f"p{item}", time, 2, 1.0 + item) for item in items]
    return pd.DataFrame(rows, columns=["user", "order_id", "item", "time", "quantity", "price"])


def bought(start: pd.Timestamp) -> pd.DataFrame:
    return orders()[orders()["time"].between(start, start + pd.Timedelta(weeks=1))]


def oracle() -> pd.DataFrame:
    """Lists that hold just what was bought."""
    return pd.concat(bought(start)[["user", "item"]].assign(time=start) for start in (FIRST, SECOND))


def backtest(log=None, **options) -> nextlike.Backtest:
    defaults = {"periods": 2, "quiet": True} | ({} if "settings" in options else {"model": "counter"})
    return nextlike.backtest(orders() if log is None else log, **defaults | options)


def figures(result, period, model) -> pd.Series:
    return result.periods.set_index(["period", "model"]).loc[period, model].filter(like="@")


def test_it_is_what_a_shop_would_get_from_fit_recommend_and_update():
    steering = {"exclude": ["p0"], "tail": 0.3, "rules": {"pin": [{"items": ["p39"], "rank": 1}]}}
    log = orders().query("user != 'c0' or time >= @FIRST")  # a newcomer
    model = nextlike.fit(log[log["time"] < FIRST], quiet=True, **TINY)
    sent, evaluations = [], []
    for period, start in enumerate((FIRST, SECOND), 1):
        sent.append(model.recommend(log["user"].unique(), k=5, **steering).assign(period=period))
        evaluations.append(model.evaluate(bought(start), k=[5, 3], **steering))
        model.update(bought(start))

    result = backtest(log, k="5,3", against={"by hand": pd.concat(sent).iloc[::-1]}, **steering, **TINY)
    assert result.periods[["start", "end", "users"]].drop_duplicates().to_numpy().tolist() == [
        ["2024-01-29", "2024-02-04", 28],
        ["2024-02-05", "2024-02-11", 28],
    ]
    for period, evaluation in enumerate(evaluations, 1):
        for name, expected in {"fatrec": evaluation["test"], **evaluation["baselines"]}.items():
            found = figures(result, period, name)
            assert found.to_dict() == pytest.approx({metric: expected[metric] for metric in found.index})
    same = result.differences.query("against == 'by hand'")
    assert (same[["difference", "low", "high"]] == 0).all(axis=None)
    assert same["ab_users"].isna().all()
    assert set(same["verdict"]) == {"unclear"}


def test_later_periods_change_no_earlier_figure():
    log = orders().assign(category=lambda rows: "k" + rows["item"].str[-1])
    catalogue = pd.DataFrame({"item": [f"p{item}" for item in range(40)], "brand": ["a", "b"] * 20})
    is_later = log["time"] >= SECOND
    # New users and items, other item columns and prices, and returns of all that the first period bought.
    later = log[is_later].assign(item=lambda rows: rows["item"].str.replace("p3", "new"), category="other", price=500.0)
    later["user"] = later["user"].str.replace("c1", "newcomer")
    returns = log.loc[bought(FIRST).index].assign(
        quantity=-2, time=SECOND, order_id=lambda rows: "C" + rows["order_id"]
    )
    changed_log = pd.concat([later, returns, log[~is_later]])
    new_items = pd.DataFrame({"item": later["item"][later["item"].str.startswith("new")].unique(), "brand": "c"})
    changed_catalogue = pd.concat([new_items, catalogue])

    before = backtest(log, item_features=catalogue, value_col="price", **TINY).periods
    after = backtest(changed_log, item_features=changed_catalogue, value_col="price", **TINY).periods
    pd.testing.assert_frame_equal(before.query("period == 1"), after.query("period == 1"), check_exact=True)
    assert not before.query("period == 2").equals(after.query("period == 2"))


def test_a_period_is_judged_on_the_last_list_sent_before_it():
    too_late = oracle().assign(time=SECOND + pd.Timedelta(seconds=1), item="p38")
    stale = oracle().assign(item="p39", time=MONDAY)
    sent = pd.concat([stale, too_late, oracle(), oracle()]).rename(columns={"time": "sent_at"})
    result = backtest(against={"oracle": sent, "popular": oracle().query("time == @FIRST").drop(columns="time")})
    assert result.means.loc["oracle", ["ndcg@10", "recall@10", "precision@10"]].tolist() == pytest.approx([1, 1, 0.4])
    assert figures(result, 1, "popular")["recall@10"] == 1
    assert figures(result, 2, "popular")["recall@10"] < 0.7
    assert "popular (baseline)" in result.means.index
    assert result.verdicts()[0].startswith("counter loses to oracle on ndcg@10")
    assert any(note.startswith("oracle sent 28 lists during a period") for note in result.notes)
    assert sum("serve every period" in note for note in result.notes) == 1


def test_users_without_a_list_are_misses_and_are_not_paired():
    sent = oracle()[oracle()["user"].str[1:].astype(int) < 14]
    unknown_first = pd.concat([sent.drop_duplicates(["user", "time"]).assign(item="never sold"), sent])
    result = backtest(against={"half": sent, "padded": unknown_first})
    assert result.means.loc["half", "recall@10"] == 0.5
    assert result.means.loc["padded", "mrr@10"] == 0.25
    paired = result.differences.set_index(["against", "figure"]).loc["half", "recall@10"]
    assert (paired["users"], paired["against_mean"]) == (14, 1)
    assert any("half lacks 28 of the 56 lists" in note for note in result.notes)


@pytest.mark.parametrize("value_col", ["price", "quantity*price", "total"])
def test_value_is_the_revenue_of_the_hits_less_returns(value_col):
    second_line = bought(SECOND).iloc[[0]].assign(quantity=5)
    returned = bought(SECOND).iloc[[5]].assign(quantity=-1, order_id="C1", time=SECOND + pd.Timedelta(days=3))
    log = pd.concat([orders(), second_line, returned]).assign(total=lambda rows: rows["quantity"] * rows["price"])
    result = backtest(log, periods=1, value_col=value_col, against={"oracle": oracle()}, k=[10, 1])
    week = log[log["time"] >= SECOND]
    firsts = week.merge(bought(SECOND).drop_duplicates("user")[["user", "item"]])
    assert result.means.loc["oracle", "value@10"] == pytest.approx(week["total"].sum() / 28)
    assert result.means.loc["oracle", "value@1"] == pytest.approx(firsts["total"].sum() / 28)


def test_a_view_has_no_value():
    log = orders().drop(columns=["order_id", "quantity"])
    views = log.assign(event="view", time=log["time"] - pd.Timedelta(minutes=1))
    sales = log.iloc[::2].assign(event="purchase")
    result = backtest(pd.concat([views, sales]), periods=1, value_col="price", against={"oracle": oracle()})
    assert result.means.loc["oracle", "value@10"] == pytest.approx(sales.query("time >= @SECOND")["price"].sum() / 28)


def test_the_interval_draws_users_and_the_ab_test_has_the_textbook_size():
    # Half the users are always missed. The model, which may list every item, misses nobody.
    sent = oracle().assign(item=lambda rows: rows["item"].where(rows["user"].str[1:].astype(int) < 14, "never sold"))
    result = backtest(against={"half": sent}, k=40)
    row = result.differences.set_index(["against", "figure"]).loc["half", "hr@40"]
    assert (row["difference"], row["verdict"]) == (0.5, "better")
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * 0.5 / np.sqrt(28), abs=0.04)  # and not of 56 lists

    row = result.differences.set_index(["against", "figure"]).loc["half", "precision@40"]
    assert row["ab_users"] == 20  # 2 * 7.85 * 0.25 / 0.5**2 is 16, and a group has at least 10
    one_missed = oracle().assign(item=lambda rows: rows["item"].where(rows["user"] != "c0", "never sold"))
    row = backtest(against={"one": one_missed}, k=40).differences.query("against == 'one' and figure == 'hr@40'")
    variance = 1 / 28 * 27 / 28 * 56 / 55
    assert row["ab_users"].item() == 2 * np.ceil(7.849 * variance * 28**2)


def test_rules_hold_for_the_model_and_the_baselines_in_every_period(tmp_path):
    (tmp_path / "rules.toml").write_text('[[keep]]\nitems = ["p0", "p1"]\n')
    result = backtest(rules=tmp_path / "rules.toml", against={"oracle": oracle()})
    hit_rates = result.periods.set_index("model")["hr@10"]
    assert hit_rates.drop("oracle").to_numpy() == pytest.approx(3 / 28)  # c0, c10 and c20 have these staples
    assert (hit_rates["oracle"] == 1).all()


def test_a_period_in_which_nobody_came_is_left_out():
    result = backtest(orders().drop(bought(FIRST).index))
    assert set(result.periods["period"]) == {2}
    assert any(note.startswith("period 1 (2024-01-29 to 2024-02-04) is left out") for note in result.notes)


def test_numbered_weeks_are_periods_and_not_one_list_that_knows_the_future():
    weekly = oracle().assign(week=1 + (oracle()["time"] > FIRST)).drop(columns="time")
    result = backtest(against={"by_week": weekly, "by_time": oracle()})
    assert result.means.loc["by_week"].equals(result.means.loc["by_time"])


def test_a_mistyped_year_does_not_move_the_periods():
    stray = orders().tail(1).assign(order_id="late", time=pd.Timestamp("2042-02-01"))
    result = backtest(pd.concat([orders(), stray]))
    assert result.periods.equals(backtest().periods)
    assert any(note.startswith("1 row dated long after the rest") for note in result.notes)


def test_the_command_and_its_report(cli, browser):
    name = "<img>&amp;"
    orders().to_csv("orders.csv", index=False)
    oracle().to_csv("sent.csv", index=False)
    words = ["backtest", "orders.csv", "--model", "counter", "--periods", 2, "--against", f"{name}=sent.csv"]
    answer = cli(*words, "--k", "5,10", "--value-col", "price", "--report", "r.html", "--json").json()
    assert answer["means"] == backtest(k=[5, 10], value_col="price", against={name: oracle()}).to_dict()["means"]

    with visiting(browser, "r.html") as page:
        assert page.inner_text("h1 b") == "Do not ship counter."
        assert page.inner_text("h1").endswith(f"than those of {name}.")
        assert page.locator("svg").count() == 4
        hits = [f"{5 * answer['means'][method]['precision@5']:.2f}" for method in ("counter", name)]
        assert (
            f"{hits[0]} hits in a list of 5, against {hits[1]} for {name}" in page.locator(".tile").first.inner_text()
        )
        assert {"ndcg@5", "value@5", "buy-again"} <= set(page.locator("dt").all_inner_texts())
        assert find_layout_faults(page) == []

    printed = cli(*words)
    assert printed.csv().set_index("model").loc[name, "verdict"] == "worse"
    assert "An A/B test would need" in printed.err
    assert "NAME=FILE" in cli(*words, "--against", "sent.csv").refusal()
    assert "twice" in cli(*words, "--against", f"{name}=sent.csv").refusal()
    assert "absent.csv" in cli(*words, "--against", "other=absent.csv").refusal()


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (lambda log: log.drop(columns="time"), {}, "has no dates"),
        (lambda log: log.assign(time=np.arange(len(log))), {}, "has no dates"),
        (lambda log: log.drop(columns="user"), {}, "needs a log of users"),
        (lambda log: log.assign(user=log["user"].where(log["time"] < FIRST)), {}, "No named user took anything"),
        (None, {"periods": 6}, "covers 42 days, from 2024-01-01 to 2024-02-11.* needs 49"),
        (None, {"days": 0}, "days must be a whole number from 1"),
        (None, {"value_col": "revenue"}, "--value-col names 'revenue'"),
        (None, {"value_col": "item"}, "is not a number"),
        (None, {"rules": {"cap": [{"column": "brand", "at_most": 1}]}}, "brand"),
        (None, {"model": "arfm"}, "only predicts likes"),
        (None, {"against": "sent.csv"}, "against takes each system's name"),
        (None, {"against": {"counter": "sent.csv"}}, "the model under test"),
    ],
)
def test_bad_data_and_options_are_refused(log, options, message):
    with pytest.raises(NextlikeError, match=message):
        backtest(log and log(orders()), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sent: sent.drop(columns="user"), "no column of users"),
        (lambda sent: sent.drop(columns="item"), "no column of items"),
        (lambda sent: sent[:0], "has no rows"),
        (lambda sent: sent.assign(user="x" + sent["user"]), "No user of .* is in the log"),
        (lambda sent: sent.assign(item="x" + sent["item"]), "No item of .* is in the log"),
        (lambda sent: sent.assign(rank="top"), "is not a number"),
        (lambda sent: sent.assign(rank=None), "has no rank"),
        (lambda sent: sent.assign(rank=1), "rank of another item"),
        (lambda sent: sent.assign(time="soon"), "is not a time"),
        (lambda sent: sent.assign(time=None), "has no time"),
        (lambda sent: sent.assign(time="2025-01-01"), "after the last period began"),
        (lambda sent: sent.assign(period=0), "from 1, the earliest, to 2"),
    ],
)
def test_bad_lists_are_refused(change, message):
    with pytest.raises(NextlikeError, match=message):
        backtest(against={"other": change(oracle())})


def test_ratings_in_a_file_with_no_header(tmp_path):
    clean()[["user_id", "item_id", "rating", "timestamp"]].to_csv(
        tmp_path / "u.data", sep="\t", header=False, index=False
    )
    without_header = backtest(tmp_path / "u.data", days=2)
    pd.testing.assert_frame_equal(without_header.means, backtest(clean(), days=2).means)
