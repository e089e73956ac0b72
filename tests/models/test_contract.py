"""What every model owes, with the traps that other libraries fell into. A line in `MODELS` enrols a model."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from fit_helpers import (
    CLEAN,
    ITEMS,
    START,
    assert_same,
    clean,
    default_fit,
    history_of,
    holds_text,
    quick_fit,
    rich_fit,
    rich_log,
)

import nextlike
from nextlike.data.events import DAY
from nextlike.data.histories import EventView
from nextlike.data.samplers import Shard, WindowSampler
from nextlike.data.statistics import FOLDS, ITEM_STATISTICS, Statistics
from nextlike.data.timeline import Timeline
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.predictions import predict_lists
from nextlike.models import MODELS
from nextlike.models.base import LIKE, NEXT
from nextlike.ranking.pipeline import Request
from nextlike.ranking.scorer import Scorer
from nextlike.runtime import random_streams
from nextlike.storage.contents import pack_histories
from nextlike.storage.model_file import read_model
from nextlike.training.objective import Objective, look_up_items

CPU = torch.device("cpu")
IMPERSONAL = {"popular"}  # one list for everybody cannot follow a ring


def models(applies=lambda kind: True, *, one_a_family=False):
    """`one_a_family` is for traps in what models share: the first of each kind of interface stands for the rest."""
    chosen = {}
    for name, kind in MODELS.items():
        if applies(kind):
            chosen.setdefault((kind.tasks, kind.reads_history) if one_a_family else name, name)
    return pytest.mark.parametrize("name", chosen.values())


every_model, each_family = models(), models(one_a_family=True)
listing, liking = models(lambda kind: NEXT in kind.tasks), models(lambda kind: LIKE in kind.tasks)
reading_history = models(lambda kind: kind.reads_history)


def ranked(model, *whom, **options):
    """Every candidate's figures, in an order that ties cannot change."""
    lists = model.recommend(*whom, **{"k": 100, "among": ITEMS} | options)
    return lists.drop(columns="rank").sort_values(["user", "item"])


def saved(model, folder, **options):
    model.save(folder / "model.nextlike", **options)
    return read_model(folder / "model.nextlike")


@every_model
def test_learns_the_clean_log(name):
    figures, tasks = default_fit(name).evaluation["test"], MODELS[name].tasks
    assert ("ndcg@10" in figures, "auc" in figures) == (NEXT in tasks, LIKE in tasks)
    if NEXT in tasks and name not in IMPERSONAL:
        assert figures["ndcg@10"] >= 0.5
    if LIKE in tasks:
        assert figures["auc"] >= 0.7


# Trap 1: with weights fixed, nothing from an event's own basket or after it reaches its prediction.

USER, TARGET = 10, 6  # the user's events 6 and 7 are made one basket


def with_basket(model):
    """A copy of the model's users, and the place of the target event."""
    histories = copy.deepcopy(model._histories)
    target = histories.events.offsets[USER] + TARGET
    for column in (histories.events.basket, histories.events.time):
        column[target + 1] = column[target]
    return histories.where(slice(None)), target


def reorder_reactions(events, places):
    """The first gets the other label. The ratings as a whole stay the same, and so do their mean and spread."""
    other = np.flatnonzero(events.label[places] != events.label[places][0])[0]
    for column in (events.level, events.grade, events.liked, events.label):
        column[places] = np.roll(column[places], -other)


@torch.no_grad()
def predictions(network, histories, statistics, target):
    """For the user's events up to the target. A causal model is shown the whole history, as in training."""
    timeline, events = Timeline(histories, statistics, np.arange(len(histories)) % FOLDS), histories.events
    index = np.arange(events.offsets[USER], target + 1) if network.causal else np.array([target])
    user, step = np.array([USER]), timeline.step[index]
    start, stop = timeline.first[user], timeline.first[user + 1] if network.causal else step + 1
    vectors = network.item_vectors(torch.arange(network.sizes.items))
    state = network.encode(timeline.history(user, start, stop), vectors)
    outputs = [network.query(state)[0, step - start].flatten()] if NEXT in network.learns else []
    if LIKE in network.learns:
        asked = timeline.candidates(events.user[index], step, step - start, events.item[index], events.context[index])
        outputs.append(network.like(state, asked, vectors))
    return torch.cat(outputs)


@reading_history
@pytest.mark.parametrize("change", ["basket-mate", "later events", "own and later labels"])
def test_no_prediction_sees_its_own_basket_or_later(name, change):
    model = default_fit(name)
    network, statistics = model._ranker.model, model._ranker.statistics
    histories, target = with_basket(model)
    before = predictions(network, histories, statistics, target)
    events, end = histories.events, histories.events.offsets[USER + 1]
    if change == "own and later labels":
        reorder_reactions(events, slice(target, end))
        statistics = Statistics.of(EventView(histories), network.sizes.items, network.sizes.users)
    else:
        places = slice(target + 1, target + 2) if change == "basket-mate" else slice(target + 2, end)
        events.item[places] = events.item[places] % 30 + 1
        events.level[places], events.grade[places], events.strength[places] = 0, -3, 50
        events.liked[places] = events.label[places] = 1 - events.label[places]
        events.time[target:end] += 400 * DAY  # the gap to the target is unknown too
    torch.testing.assert_close(predictions(network, histories, statistics, target), before, rtol=0, atol=1e-4)


# Trap 2: where there is nothing to learn, nothing is found.


@every_model
def test_noise_is_not_learned(name):
    rng = np.random.default_rng(0)
    # Items with few events each, so that a count that included a test event would give it away.
    log = pd.DataFrame({"user": np.arange(900) // 6, "item": rng.integers(0, 200, 900)})
    log = log.assign(rating=rng.choice([1, 2, 4, 5], 900), timestamp=START + np.arange(900) * 60)
    evaluation = quick_fit(log, name, epochs=2, split="last:2").evaluation
    if LIKE in MODELS[name].tasks:
        assert evaluation["test"]["auc"] == pytest.approx(0.5, abs=0.11)
    if NEXT in MODELS[name].tasks:
        assert evaluation["test"]["ndcg@10"] < evaluation["baselines"]["popular"]["ndcg@10"] + 0.05


def one_batch(histories, statistics, window=50):
    epochs = WindowSampler(EventView(histories), statistics, 10**6, Shard(CPU), window, 512, True)
    [(_, factory)] = epochs.epoch(np.random.default_rng(0))
    random_streams.reseed(0, CPU)
    return factory()


def test_training_statistics_leave_out_the_users_own_labels():
    histories = copy.deepcopy(default_fit()._histories)
    events, seen = histories.events, []
    for _ in range(2):
        candidates = one_batch(histories, Statistics.of(EventView(histories), 31, 41)).candidates
        seen.append(candidates.statistics[:, :ITEM_STATISTICS])
        reorder_reactions(events, events.user == USER)
    own = candidates.user == USER
    torch.testing.assert_close(seen[0][own], seen[1][own])
    assert not torch.allclose(seen[0][~own], seen[1][~own])


# Trap 3: one ranking, whoever asks and whoever shares the batch.


@every_model
def test_evaluate_scores_what_recommend_and_predict_answer(name):
    model = default_fit(name)
    lists = ranked(model, all=True)
    later = lists.groupby("user").sample(1, random_state=0)[["user", "item"]]
    later = later.assign(rating=[5, 1] * 20, timestamp=2 * START)
    figures = model.evaluate(later)["test"]
    if NEXT in MODELS[name].tasks:
        own = lists.user.map(lists.merge(later).set_index("user").score)
        rank = (lists.score >= own).groupby(lists.user).sum()
        if name in ("fatrec", "signals"):  # their default order is not that of the score
            rank = model.recommend(all=True, k=100).merge(later)["rank"]
        assert figures["ndcg@10"] == pytest.approx(((rank <= 10) / np.log2(rank + 1)).mean())
    if LIKE in MODELS[name].tasks:
        like = model.predict(later).like.to_numpy()
        assert like == pytest.approx(later.merge(lists).like.to_numpy(), abs=1e-5)
        assert figures["logloss"] == pytest.approx(-np.log(np.where(later.rating == 5, like, 1 - like)).mean(), 1e-4)


@every_model
def test_an_answer_does_not_depend_on_who_shares_the_batch(name):
    model, users = rich_fit(name), ["fresh", "u01", "u02", "u03", "u04"]
    together = ranked(model, all=True)
    assert_same(pd.concat(ranked(model, user) for user in users), together[together.user.isin(users)])


# Trap 4: ranking is over the whole catalogue, and gives nothing away.


@listing
def test_scores_are_log_probabilities_over_the_whole_catalogue(name):
    lists = default_fit(name).recommend("u01", k=100, seen="include", rank_by="next")
    assert sorted(lists.item) == ITEMS
    assert np.exp(lists.score).sum() == pytest.approx(1, abs=1e-4)
    assert lists.score.is_monotonic_decreasing


@models(lambda kind: NEXT in kind.tasks, one_a_family=True)
def test_an_item_that_cannot_be_recommended_is_a_miss(name):
    model = default_fit(name)
    best = model.recommend("u01", k=15)
    later = pd.DataFrame({"user": ["u01", "u02", "u03"], "item": [best.item[0], "unheard-of", history_of("u03")[0]]})
    figures = model.evaluate(later.assign(timestamp=2 * START))["test"]
    assert (figures["n"], figures["hr@10"]) == (3, pytest.approx(1 / 3))


@pytest.mark.parametrize("score", [0.0, -7.5])
def test_a_tie_counts_against_the_model(score):
    histories = default_fit()._histories
    last = np.isin(np.arange(600), histories.events.offsets[2:] - 1)
    holdout = Holdout(histories.where(~last), histories.events[last], 31)
    scorer = Scorer(lambda query: torch.full((query.users, 31), score), np.ones(31), repeats=True)
    _, rank, _, hit = predict_lists(scorer, holdout, Request(k=31))
    assert rank[hit].tolist() == [31] * 40


# Trap 5: masks come before top-k.


@every_model
def test_masks_cover_the_whole_history_and_come_first(name):
    model = default_fit(name)
    history = ["i01"] + ["i02"] * (model.inspect()["settings"].get("window", 1) + 1)
    worst = model.recommend(history=history, k=100, among=ITEMS).item.tolist()
    assert sorted(worst) == ITEMS[2:]
    lists = model.recommend(history=history, k=10, among=["i01", *worst[-4:]], exclude=worst[-1:])
    assert (sorted(lists.item), lists["rank"].tolist()) == (sorted(worst[-4:-1]), [1, 2, 3])


# Trap 6: order comes from the times, to the second, and not from the rows.


@models(lambda kind: kind.reads_history, one_a_family=True)
def test_seconds_keep_their_order_in_shuffled_rows(name):
    model, log = default_fit(name), clean()
    seconds = log.assign(timestamp=3 * START // 2 + np.arange(600))
    later = ranked(model, events=log.assign(timestamp=2 * START + np.arange(600)))
    assert_same(ranked(model, events=seconds.sample(frac=1, random_state=0)), later)
    at = 2 * START
    assert_same(ranked(model, events=log.sample(frac=1, random_state=0), at=at), ranked(model, all=True, at=at))


@each_family
def test_training_on_shuffled_seconds_learns_as_well(name):
    log = clean().assign(timestamp=START + np.arange(600)).sample(frac=1, random_state=0)
    figures = nextlike.fit(log, model=name, split="last:2", quiet=True).evaluation["test"]
    for metric in {"ndcg@10", "auc"} & figures.keys():
        assert figures[metric] == pytest.approx(default_fit(name).evaluation["test"][metric], abs=0.15)


# Trap 7: odd input gets an answer.


@every_model
def test_short_and_complete_histories(name):
    model = rich_fit(name)
    for whom in ({"history": []}, {"history": ["i01"]}, {"history": ["new"]}, {"users": ["fresh", "nobody"]}):
        lists = model.recommend(**whom, k=3, among=ITEMS)
        assert len(lists) == 3 * len(whom.get("users", [None]))
        assert np.isfinite(lists.filter(["score", "like"])).all(axis=None)
    assert model.recommend(history=ITEMS, among=ITEMS).empty


@liking
def test_unseen_categories_and_huge_numbers(name):
    rows = pd.DataFrame({"user": ["u01", "u01", "nobody"], "item": ["i01", "new", "unheard-of"]})
    like = rich_fit(name).predict(rows.assign(device=["fridge", None, "desk"], price=[1e12, -1e12, None])).like
    assert like.between(0, 1, inclusive="neither").all()


@every_model
def test_batches_of_one_class(name):
    log = clean().head(150).assign(rating=[5] + [1] * 149)
    model = quick_fit(log, name, like=">=3.5")
    assert np.isfinite(ranked(model, all=True).filter(["score", "like"])).all(axis=None)
    assert np.isfinite(list(model.evaluation["test"].values())).all()


# Trap 8: padding and augmentation leave no trace.


@models(lambda kind: hasattr(kind.Settings, "loss"))  # those that only count have none
def test_padding_reaches_no_loss(name):
    model = rich_fit(name)
    batch = one_batch(model._histories, model._ranker.statistics)
    gap = batch.history.gap
    padding = torch.arange(gap.shape[1]) >= batch.history.length[:, None]
    assert padding.any()
    losses = []
    for filling in (3, 30):
        objective = Objective(copy.deepcopy(model._ranker.model)).train()
        random_streams.reseed(0, CPU)
        filled = batch._replace(history=batch.history._replace(gap=gap.masked_fill(padding, filling)))
        losses.append(objective(filled, look_up_items(objective.model, filled)))
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=1e-6)


@every_model
def test_training_leaves_the_stored_events_as_they_were_read(name):
    data, options = rich_log()
    read = nextlike.fit(data, model=name, dry_run=True, quiet=True, **options).problem.histories
    np.testing.assert_equal(pack_histories(rich_fit(name)._histories), pack_histories(read))


# Trap 9: no choice is made on the test events.


@each_family
def test_test_events_decide_nothing(name, tmp_path):
    log = pd.read_csv(CLEAN)
    for _, own in log.groupby("user_id"):
        tested = own.nlargest(2, "timestamp").index
        log.loc[tested, "item_id"] = sorted(set(ITEMS) - set(own.item_id))[:2]
        log.loc[tested, "rating"] = np.where(own.rating[tested] >= 3.5, 1, 5)
    usual, altered = default_fit(name), nextlike.fit(log, model=name, split="last:2", quiet=True)

    def choices(model):
        training, (description, arrays) = model.inspect()["training"], saved(model, tmp_path)
        blend = {key: array for key, array in arrays.items() if key.startswith("blend.")}
        like = [description["ranker"]["calibration"], (description["like_stack"] or {}).get("weights")]
        return [training["validation"], training["best_epoch"], like, blend]

    assert altered.evaluation["test"] != usual.evaluation["test"]
    np.testing.assert_equal(choices(altered), choices(usual))


# Trap 10: a seed and a file each give the same model again.


@every_model
def test_the_same_seed_gives_the_same_model(name, tmp_path):
    first, (data, options) = rich_fit(name), rich_log()
    torch.rand(3)  # whatever the caller's program has drawn
    np.testing.assert_equal(saved(quick_fit(data, name, **options), tmp_path)[1], saved(first, tmp_path)[1])


@every_model
def test_saved_and_loaded_it_gives_the_same_answers(name, tmp_path):
    model = rich_fit(name)
    saved(model, tmp_path)
    loaded = nextlike.load(tmp_path / "model.nextlike")
    assert_same(ranked(loaded, all=True), ranked(model, all=True), 0)
    assert loaded.inspect() == model.inspect()
    if LIKE in MODELS[name].tasks:
        assert_same(loaded.predict(rich_log()[0]), model.predict(rich_log()[0]), 0)


@every_model
def test_without_histories_it_holds_nothing_of_any_user(name, tmp_path):
    model = rich_fit(name)
    _, arrays = saved(model, tmp_path, histories=False)
    file = tmp_path / "model.nextlike"
    assert not holds_text(file, "u17")
    assert not len(arrays["histories.events.item"])
    by_user = (42,)  # with `fresh` and "unknown"
    assert not [key for key, array in arrays.items() if array.shape[:1] == by_user and array[1:].any()]
    history = history_of("u01")
    assert_same(ranked(nextlike.load(file), history=history), ranked(model, history=history), 0)
