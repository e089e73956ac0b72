"""Large logs are split, counted and judged a block at a time. Lowered limits make a small log take those paths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from fit_helpers import START, clean, quick_fit
from scipy import sparse

import nextlike
from nextlike.api.log_policy import LogPolicy
from nextlike.api.problem import Problem
from nextlike.data import cooccurrence, spectral, splits, time_counts
from nextlike.data import events as event_store
from nextlike.data.cooccurrence import count_neighbours
from nextlike.data.events import DAY, Events
from nextlike.data.fields import Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.spectral import spectral_vectors
from nextlike.data.splits import TEST, Rule
from nextlike.data.statistics import Statistics
from nextlike.evaluation import holdout
from nextlike.evaluation.baselines import fit_baseline_signals
from nextlike.signals.base import TrainingEvents
from nextlike.signals.trend import Trend

ITEMS = 40


def histories_of(events: Events) -> Histories:
    return Histories(events, Fields.blank(events.users), np.arange(events.users))


def mixed(users=300, count=3_000) -> EventView:
    """Baskets, funnels, returns, unlabelled events, absent users and one long history."""
    rng = np.random.default_rng(0)
    user = np.append(rng.integers(1, users, count - 200), [7] * 200)
    time = rng.integers(0, np.where(user == 7, 80, 8))
    order, grade = np.lexsort((time, user)), rng.integers(0, 6, count).astype(np.float32)
    label = np.where(grade > 0, grade > 3, -1).astype(np.int8)
    columns = {"time": time[order], "basket": time[order], "grade": grade, "label": label, "liked": label}
    kind = rng.choice(4, count, p=[0.7, 0.1, 0.1, 0.1]).astype(np.int8)
    events = Events.build(users + 2, user[order], rng.integers(1, ITEMS, count), kind=kind, **columns)
    for column in (events.user, events.item, kind, *columns.values()):
        column.flags.writeable = False
    return EventView(histories_of(events), (rng.random(count) < 0.8) & (events.user // 30 != 2))


def graph_of(view: EventView, items=ITEMS, ordered=True) -> np.ndarray:
    counts = view.counts(lambda block: block.taken, "item", items)
    return np.stack([graph.toarray() for graph in count_neighbours(view, counts, ordered=ordered).values()])


def worked_out(view: EventView) -> dict:
    histories, events = view.whole, view.whole.events
    problem = Problem(histories, Fields.blank(ITEMS), len(histories), True, True, True, LogPolicy())
    statistics = Statistics.of(view, ITEMS, len(histories))
    signals = fit_baseline_signals(TrainingEvents(view, problem.item_fields, ordered=True, calendar=True))
    rules = (Rule("last", 2), Rule("time", 0.2), Rule("midway", 0.2), Rule("random", 0.2))
    parts = {rule: splits.split(events, rule) for rule in rules}
    test = problem.test(parts[Rule("last", 2)])
    others = {
        "sizes": [problem.sizes.typical_steps, problem.repeat_share],
        "signals": np.vstack([*signals["trend"].item_features().values(), signals["repeats"].loyalty]),
        "neighbours": [graph.toarray() for graph in signals["cooccurrence"].neighbours.values()],
        "without order": graph_of(view, ordered=False),
        "returning": splits.returning_users(histories, parts[Rule("time", 0.2)], TEST),
        "wanted": test.wanted.toarray(),
        "listed": test.listed.events.item,
    }
    return {name: value for name, value in vars(statistics).items() if value is not None} | parts | others


@pytest.mark.parametrize("block", [40, 700])
def test_blocks_give_what_a_copy_of_the_whole_gives(monkeypatch, block):
    view = mixed()
    whole, copy = worked_out(view), worked_out(EventView(view.whole.where(view.keep)))
    whole |= {name: copy[name] for name in ("item_counts", "user_counts", "target_encoding", "signals", "neighbours")}
    monkeypatch.setattr(event_store, "BLOCK", block)
    monkeypatch.setattr(cooccurrence, "PAIRS_AT_ONCE", 5 * block)
    monkeypatch.setattr(cooccurrence, "OCCURRENCES_AT_ONCE", 10 * block)
    assert len(list(view.blocks())) > 3
    for name, values in worked_out(view).items():
        np.testing.assert_allclose(values, whole[name], rtol=1e-5, atol=1e-6, err_msg=str(name))


def test_counts_over_time_are_the_same_in_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    user, item = np.sort(rng.integers(1, 100, 3_000)), rng.integers(1, ITEMS, 3_000)
    time = 20_000 * DAY + rng.integers(0, 400 * DAY, 3_000)
    time = time[np.lexsort((time, user))]
    view = EventView(histories_of(Events.build(100, user, item, time=time, basket=time)))

    def count():
        return Trend.fit(TrainingEvents(view, Fields.blank(ITEMS), ordered=True, calendar=True))

    whole = count().by_period
    monkeypatch.setattr(event_store, "BLOCK", 40)
    monkeypatch.setattr(time_counts, "ENTRIES_AT_ONCE", 70)
    trend = count()
    np.testing.assert_allclose(trend.by_period, whole, atol=1e-6)
    assert whole[1:].std(axis=2).min() > 0
    bins = np.arange(0, trend.counts.bins + 1, 97)
    is_before = ((time - trend.counts.start) // trend.counts.width).clip(0) < bins[:, None]
    assert trend.counts.totals_before[bins].tolist() == is_before.sum(axis=1).tolist()
    of_one_item = trend.counts.count_before(5, bins)
    assert (of_one_item - of_one_item[0]).tolist() == is_before[:, item == 5].sum(axis=1).tolist()


def test_neighbours_are_the_strongest_of_the_pairs_within_reach(monkeypatch):
    view = mixed()
    taken = view.whole.events[view.keep & view.whole.events.taken]
    basket, damping = taken.basket_number, np.bincount(taken.item) + 10.0
    distance = basket - basket[:, None]
    holds = np.eye(ITEMS)[taken.item] / np.sqrt(np.bincount(basket))[basket, None]
    nearness = 1 / np.maximum(abs(distance), 1)
    around, next_one = abs(distance) <= 50, distance == 1
    after, before = (nearness * (distance >= low) * (distance <= high) for low, high in ((0, 20), (-20, -1)))
    expected = holds.T @ (np.stack([around, after, before, next_one]) * (taken.user == taken.user[:, None])) @ holds
    expected *= np.outer(damping**-0.7, damping**-0.2) * (1 - np.eye(ITEMS))
    np.testing.assert_allclose(graph_of(view), expected, rtol=1e-4)
    monkeypatch.setattr(cooccurrence, "MOST_ENTRIES", 40 * ITEMS)
    for pruned, whole, kept in zip(graph_of(view), expected, (10, 20, 5, 5), strict=True):
        np.testing.assert_allclose(np.sort(pruned)[:, -kept:], np.sort(whole)[:, -kept:], rtol=1e-4)
        np.testing.assert_allclose(pruned, whole * (pruned > 0), rtol=1e-4)
        assert np.count_nonzero(pruned, axis=1).max() == kept


def test_a_budget_samples_popular_items_fairly_and_leaves_rare_ones_whole(monkeypatch):
    rng = np.random.default_rng(0)
    item = np.where(rng.random(30_000) < 0.99, rng.integers(1, 4, 30_000), rng.integers(4, 104, 30_000))
    view = EventView(histories_of(Events.build(5_000, np.arange(30_000) // 6, item)))
    exact, threads = graph_of(view, 104), torch.get_num_threads()
    for name, value in (("EXACT_EVENTS", 0), ("PAIR_BUDGET", 400), ("PAIRS_AT_ONCE", 5_000)):
        monkeypatch.setattr(cooccurrence, name, value)
    sampled = []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            sampled.append(graph_of(view, 104))
    finally:
        torch.set_num_threads(threads)
    assert (sampled[0] == sampled[1]).all()
    np.testing.assert_allclose(sampled[0][:, 4:], exact[:, 4:], rtol=1e-5)
    np.testing.assert_allclose(sampled[0][:, :4, :4], exact[:, :4, :4], rtol=0.1)
    assert not np.allclose(sampled[0][:, :4], exact[:, :4])


def test_items_outside_the_factorised_core_land_among_their_own(monkeypatch):
    monkeypatch.setattr(spectral, "FACTORISED_ITEMS", 100)
    rng, group = np.random.default_rng(0), np.arange(400) % 4
    same = group == group[:, None]
    links = rng.random((400, 400)) < np.where(same, 0.3, 0.005)
    links[0] = links[:, 0] = False
    vectors = spectral_vectors(sparse.csr_array(links.astype(np.float32)), 3, rng)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([0] + [1] * 399, abs=1e-4)
    assert (group[1:] == group[1 + (vectors[1:] @ vectors[1:].T - 2 * np.eye(399)).argmax(1)]).mean() > 0.97


def test_a_sample_of_times_still_cuts_at_one_instant(monkeypatch):
    monkeypatch.setattr(event_store, "QUANTILE_SAMPLE", 500)
    time = np.random.default_rng(0).permutation(3_000)
    events = replace(mixed().whole.events, time=time)
    part = splits.split(events, Rule("time", 0.2))
    assert (np.diff(part[time.argsort()]) >= 0).all()
    assert splits.part_sizes(part) == pytest.approx([2_100, 300, 600], abs=120)
    assert ((splits.split(events, Rule("time", 0, 2_345)) == TEST) == (time >= 2_345)).all()


def test_too_many_users_are_judged_by_a_sample(monkeypatch):
    monkeypatch.setattr(event_store, "BLOCK", 100)
    monkeypatch.setattr(holdout, "FEWEST_TESTED", 12)
    monkeypatch.setattr(holdout, "TEST_SCORES", 1)
    model = quick_fit(clean(), split="last:1")
    assert (model.evaluation["test"]["n"], model.evaluation["test"]["labels"]) == (12, 12)
    assert "sample of 12 of the 40 returning users" in "".join(model.inspect()["guesses"])
    later = clean().groupby("user_id").tail(1).assign(timestamp=2 * START, item_id="i01")
    judged = model.evaluate(pd.concat([clean(), later]))
    assert (judged["data"]["events"], judged["test"]["n"]) == (40, 12)


@pytest.mark.parametrize(("most_events", "raters"), [(600, range(40, 41)), (100, range(12, 20))])
def test_a_sampled_test_keeps_other_users_for_the_baselines(monkeypatch, most_events, raters):
    for name, value in (("FEWEST_TESTED", 12), ("TEST_SCORES", 1), ("MOST_EVENTS", most_events)):
        monkeypatch.setattr(holdout, name, value)
    plan = nextlike.fit(clean(), split="last:1", dry_run=True, quiet=True)
    test, events = plan.problem.test(plan.part), plan.problem.histories.events
    assert len(test.before) in raters
    assert len(test.before.events) == 14 * len(test.before)
    last = events.offsets[test.before.codes[test.events.user] + 1] - 1
    assert test.events.time.tolist() == events.time[last].tolist()
