"""A visitor's events count once after they sign in, under whichever id an export has them."""

import copy
from itertools import permutations

import pandas as pd
import pytest
from fit_helpers import counter, held
from store_helpers import LATER, count_events, fresh, make_log, post

import nextlike
from nextlike.data import events as event_store
from nextlike.event_store.store import EventStore

FIELDS = {"ratings": {"rating": 5}, "orders": {"quantity": 1, "basket": "b1"}, "funnel": {"event": "view"}}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "events.db"


def browse(kind: str, user: str = "visitor", items=("x1", "x2"), start: int = LATER) -> pd.DataFrame:
    events = pd.DataFrame({"user": user, "item": items, **FIELDS.get(kind, {})})
    if kind == "untimed":
        return events.assign(rating=5)
    return events.assign(time=events.index + (1 if kind == "positions" else start))


def merge(store, visitor: str, user: str) -> None:
    with EventStore(store) as opened:
        assert opened.merge(visitor, user)


@pytest.mark.parametrize("kind", ["ratings", "orders", "funnel", "positions", "untimed"])
def test_in_any_order_an_export_under_the_old_id_adds_nothing(tmp_path, kind):
    export = browse(kind)
    for number, steps in enumerate(permutations(["store", "export", "merge"])):
        store, model = tmp_path / f"{number}.db", fresh(kind)
        post(store, model, export.drop(columns="time") if kind == "positions" else export)
        for step in [*steps, "store"]:
            if step == "merge":
                merge(store, "visitor", "account")
            else:
                model.update(**({"store": store} if step == "store" else {"data": export}), train=False)
        assert (count_events(model), model.stored_users("visitor")) == (count_events(fresh(kind)) + 2, [None])
        model.save(tmp_path / "model")
        report = nextlike.load(tmp_path / "model").update(export, train=False).last_update
        assert (report["changed"], report["known"]) == (False, 2)


@pytest.mark.parametrize("block", [event_store.BLOCK, 100])
def test_a_model_fitted_on_the_export_keeps_what_was_never_posted(store, monkeypatch, block):
    monkeypatch.setattr(event_store, "BLOCK", block)
    log, posted = make_log("ratings"), browse("ratings")
    others = pd.concat([browse("ratings", items=["x3"]), browse("ratings", user="stranger")])
    model = counter(pd.concat([log, posted.assign(time=posted["time"] + 3), others]))
    post(store, model, posted)
    merge(store, "visitor", "u01")
    expected = counter(pd.concat([log, posted.assign(user="u01"), others]))
    assert held(model.update(store=store)) == held(expected)
    assert model.last_update["added"] == {"users": 0, "items": 0}


def test_a_shared_device_and_an_account_that_is_merged_in_its_turn(store):
    model = fresh("funnel")
    visits = [browse("funnel", start=LATER + 3600 * hour) for hour in range(3)]
    for visit, account in zip(visits, ["first", "second", None], strict=True):
        post(store, model, visit)
        if account:
            merge(store, "visitor", account)
        model.update(store=store, train=False)
    merge(store, "first", "third")
    before = held(model.update(store=store, train=False))
    assert held(model.update(pd.concat(visits), train=False)) == before
    assert model.stored_users(["visitor", "first", "second", "third"]) == ["visitor", None, "second", "third"]


@pytest.mark.parametrize("learned", [False, True])
def test_no_export_brings_a_deleted_account_back_under_the_old_id(store, learned):
    model, export = fresh("ratings"), browse("ratings")
    post(store, model, export)
    merge(store, "visitor", "account")
    if learned:
        model.update(store=store, train=False)
    model.forget("account", store=store)
    for arguments in ({}, {"store": store}):
        assert held(copy.copy(model).update(export, **arguments, train=False)) == held(fresh("ratings"))
