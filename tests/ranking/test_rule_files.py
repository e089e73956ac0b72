"""Rules from a file or a mapping: what each does, which wins, and that every surface follows them."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, ITEMS, assert_same, catalogue, clean, history_of, quick_fit, shop
from hypothesis import given, settings
from hypothesis import strategies as st
from server_helpers import serving

import nextlike
from nextlike import NextlikeError

BAGS = ITEMS[:8]
COLOURS = ["red", "blue", "green", "pink", "black", "white", "grey", "gold"]
TITLES = [f"Lunch bag {colour}" for colour in COLOURS] + [letter * 5 for letter in "abcdefghijklmnopqrstuvw"]
FEATURES = catalogue().assign(title=TITLES, brand=(["Ash", "Elm", "Fir", "Oak"] * 8)[:31])
BRAND = FEATURES.set_index("item_id").brand
MINUTES = FEATURES.set_index("item_id").minutes


@cache
def fitted(name="fatrec"):
    return quick_fit(CLEAN, name, item_features=FEATURES)


def listed(rules=None, user="u01", **options):
    return fitted().recommend(user, rules=rules, **options).item.tolist()


some_items = st.lists(st.sampled_from(ITEMS), max_size=6)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    blocked=some_items,
    boosted=some_items,
    longest=st.integers(90, 200),
    pinned=st.sampled_from(ITEMS),
    rank=st.integers(1, 12),
    at_most=st.integers(1, 4),
    at_least=st.integers(1, 8),
    k=st.integers(1, 12),
    seen=st.sampled_from(["include", "exclude"]),
    rank_by=st.sampled_from(["auto", "next", "like", "both"]),
)
def test_every_list_obeys_its_rules(blocked, boosted, longest, pinned, rank, at_most, at_least, k, seen, rank_by):
    rules = {
        "block": [{"items": blocked}],
        "keep": [{"where": [f"minutes<={longest}"]}],
        "boost": [{"items": boosted, "factor": 50}],
        "pin": [{"items": [pinned], "rank": rank}],
        "cap": [{"column": "brand", "at_most": at_most}],
        "new": [{"at_least": at_least}],
        "variety": [{}],
    }
    lists = fitted().recommend(["u01", "u02"], k, rules=rules, seen=seen, rank_by=rank_by)
    for user in ("u01", "u02"):
        items, own = lists.item[lists.user == user].tolist(), set(history_of(user))
        allowed = set(MINUTES.index[longest >= MINUTES]) - set(blocked) - (own if seen == "exclude" else set())
        assert len(set(items)) == len(items)
        assert set(items) <= allowed
        assert (BRAND[items].value_counts() <= at_most).all()
        assert len(items) == min(k, BRAND[list(allowed)].value_counts().clip(upper=at_most).sum())

        room, places = pd.Series(at_most, BRAND.unique()), k
        if pinned in allowed and rank <= k:
            assert items.index(pinned) + 1 == min(rank, len(items))
            room[BRAND[pinned]] -= pinned in own
            places -= pinned in own
        new_by_brand = BRAND[list(allowed - own)].value_counts().reindex(room.index, fill_value=0)
        assert len(set(items) - own) >= min(at_least, places, np.minimum(new_by_brand, room).sum())


def test_rules_that_a_list_already_meets_change_nothing():
    rules = {"cap": {"column": "brand", "at_most": 10}, "new": {"at_least": 1}, "variety": {"at_most": 10}}
    assert_same(fitted().recommend(all=True, rules=rules), fitted().recommend(all=True))


@pytest.mark.parametrize("rank_by", ["next", "like", "both"])
def test_a_boost_multiplies_the_probability_that_sorts_the_list(rank_by):
    every = fitted().recommend("u01", k=31)
    key = {"next": np.exp(every.score), "like": every.like, "both": np.exp(every.score) * every.like}[rank_by]
    key = key * every.item.map(MINUTES) * np.where(every.item.map(BRAND) == "Oak", 3, 1)
    rules = {"boost": [{"column": "minutes"}, {"where": {"brand": "Oak"}, "factor": 3}]}
    assert listed(rules, rank_by=rank_by) == every.item[key.nlargest(10).index].tolist() != listed(rank_by=rank_by)


def test_a_cap_counts_each_entry_of_a_list_and_may_count_named_items():
    genres = FEATURES.set_index("item_id").genre
    items = listed({"cap": {"column": "genre", "at_most": 1}})
    assert sorted(genres[items].str[:6]) == ["Comedy", "Horror"]
    first = listed()
    assert listed({"cap": {"items": first[:3], "at_most": 1}})[:8] == [first[0], *first[3:]]


def test_variety_passes_over_near_duplicates_until_nothing_else_is_left():
    rules = {"boost": {"items": BAGS, "factor": 1e6}}
    bags = listed(rules, k=8, seen="include")
    assert set(bags) == set(BAGS)
    rules["variety"] = {}
    assert [item for item in listed(rules, seen="include") if item in BAGS] == bags[:2]
    assert listed(rules, seen="include", among=BAGS) == bags
    assert pickle.loads(pickle.dumps(fitted())).recommend("u01", rules=rules).item.tolist() == listed(rules)


def test_pins_take_the_next_free_rank_and_beat_a_cap_but_not_a_block():
    pins = [{"items": [item], "rank": 1} for item in ("i01", "i05", "i09")]
    rules = {"pin": pins, "cap": {"column": "brand", "at_most": 1}, "block": {"items": ["i01", "nothing"]}}
    frame = fitted().recommend("u01", seen="include", rules=rules)
    assert frame.item.tolist()[:2] == ["i05", "i09"]
    assert BRAND[frame.item].tolist().count("Ash") == 2
    assert frame.attrs["notes"] == [
        "rules, block 1: 1 unknown item ignored: 'nothing'",
        "rules, pin 1: nothing is pinned, since block or keep rules its items out",
    ]


def test_a_pin_joins_the_shortlist_of_a_model_that_only_re_ranks(monkeypatch):
    monkeypatch.setattr("nextlike.api.controls.SHORTLIST", 5)
    assert fitted("fm").recommend("u01", k=3, rules={"pin": {"items": ["new"], "rank": 2}}).item[1] == "new"


def test_similar_takes_filters_and_rules():
    every = fitted().similar(["i01", "i02"], k=31)
    options = {"where": "genre=Horror", "among": ITEMS[:20], "exclude": ["i04"], "rules": {"block": {"items": ["i06"]}}}
    expected = every[every.item.isin(set(ITEMS[1:20:2]) - {"i04", "i06"})].groupby("query").head(3)
    assert_same(fitted().similar(["i01", "i02"], k=3, **options).drop(columns="rank"), expected.drop(columns="rank"))
    rules = {"pin": {"items": ["i30"], "rank": 1}, "cap": {"column": "brand", "at_most": 1}}
    ruled = fitted().similar("i01", rules=rules).item.tolist()
    assert (ruled[0], len(ruled)) == ("i30", 4)


def test_fit_stores_rules_and_measures_with_them(cli, tmp_path):
    log = clean()
    is_later = log.groupby("user_id").cumcount(ascending=False) < 2
    log[~is_later].to_csv("log.csv", index=False)
    log[is_later].to_csv("later.csv", index=False)
    (tmp_path / "rules.toml").write_text(f"[[block]]\nname = 'recalled'\nitems = {[*BAGS, 'coming']}")
    fit = ["fit", "log.csv", "--model", "counter", "--test", "later.csv"]
    cli(*fit, "-o", "plain")
    assert "unknown item ignored: 'coming'" in cli(*fit, "-o", "ruled", "--rules", "rules.toml").err
    assert "also an input" in cli(*fit, "-o", "rules.toml", "--rules", "rules.toml").refusal()
    assert "rules.toml, block 1 ('recalled')" in cli("inspect", "ruled").out

    plain, model = nextlike.load("plain"), nextlike.load("ruled")
    asked = json.loads(cli("evaluate", "plain", "later.csv", "--rules", "rules.toml", "--json").out)
    recall = asked["test"]["recall@10"]
    assert recall < plain.evaluation["test"]["recall@10"]
    assert model.evaluation["test"]["recall@10"] == model.evaluate("later.csv")["test"]["recall@10"] == recall
    for command in (["recommend", "--all"], ["similar", "i09"]):
        stored = cli(command[0], "ruled", *command[1:]).csv()
        assert stored.equals(cli(command[0], "plain", *command[1:], "--rules", "rules.toml").csv())

    later = log[is_later].replace({"item_id": {"i20": "coming"}})
    model.update(later, item_features=FEATURES).forget(["u03"]).save("public", histories=False)
    rules = {"pin": {"items": ["i01"], "rank": 1}, "block": {"items": ["i09"]}}
    items = nextlike.load("public").recommend(history=[], k=99, rules=rules).item
    assert "coming" in model.catalogue().item.tolist()
    assert set(items) == set(ITEMS[9:])


def test_the_server_adds_a_requests_rules_to_its_own(tmp_path):
    blocked = [listed()[0], fitted().catalogue().item[0]]
    file = tmp_path / "rules.toml"
    file.write_text(f"[[block]]\nitems = {blocked}")
    rules = {"cap": [{"column": "brand", "at_most": 1}]}
    with serving(fitted(), tmp_path, options=("--rules", file)) as server:

        def ask(path, **body):
            return [each["item"] for each in server.http.post(path, json=body).json()["items"]]

        assert ask("/recommend", user="u01", rules=rules) == listed(rules, exclude=blocked) != listed(rules)
        similar = fitted().similar("i01", rules=rules, exclude=blocked, where="genre=Horror")
        assert ask("/similar", item="i01", rules=rules, where=["genre=Horror"]) == similar.item.tolist()
        for bad, cause in ((str(file), "rules: "), ({"pin": [{"rank": 1}]}, "rules, pin 1: give items or where")):
            answer = server.http.post("/recommend", json={"user": "u01", "rules": bad})
            assert (answer.status_code, cause in answer.text) == (422, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[block]\n", "bad.toml is not valid TOML.*line 1"),
        ("[[blok]]", "unknown rule 'blok'"),
        ("block = ['i01']", r"block: each rule is a table of keys. Write \[\[block\]\]"),
        ("[[block]]\nitems = []\n[[block]]\nitem = ['i01']", "block 2: there is no key 'item'"),
        ("[[block]]\nitems = 'i01'", "block 1: items must be a list"),
        ("[[block]]\nwhere = []", "block 1: where must be"),
        ("[[keep]]\nitems = []\nwhere = 'genre=Horror'", "keep 1: give items or where, not both"),
        ("[[keep]]\nname = 'cheap'\nwhere = 'price<5'", r"keep 1 \('cheap'\): where names 'price'"),
        ("[[keep]]\nwhere = {minutes = {'<' = 2024-01-31}}", "keep 1: where .* cannot be compared"),
        ("[[boost]]\nitems = []\nfactor = nan", "boost 1: factor must be"),
        ("[[boost]]\ncolumn = 'brand'", "boost 1: brand holds no numbers"),
        ("[[pin]]\nitems = ['i01']\nrank = 0", "pin 1: rank must be a whole number from 1"),
        ("[[cap]]\ncolumn = 'colour'\nat_most = 1", "cap 1: .* no column 'colour'"),
        ("[[new]]", "new 1: give at_least"),
        ("[[new]]\nat_least = 1\n" * 101, "101 rules. Give at most 100"),
        ("#" * 2**20 + "\n", "over 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_the_rules_name(text, cause, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(NextlikeError, match=cause):
        listed(tmp_path / "bad.toml")


def test_a_file_from_windows_is_read_or_told_to_be_saved_again(tmp_path):
    file, text = tmp_path / "rules.toml", "[[keep]]\r\nname = 'café'\r\nitems = ['i09']"
    for encoding in ("utf-16", "utf-8-sig"):
        file.write_bytes(text.encode(encoding))
        assert listed(file, seen="include") == ["i09"]
    file.write_bytes(text.encode("cp1252"))
    with pytest.raises(NextlikeError, match="line 2 is not UTF-8"):
        listed(file)


def test_ids_from_a_column_of_floats_and_rules_that_can_do_nothing():
    log = clean().assign(item_id=clean().item_id.str[1:].astype(int))
    model = quick_fit(log, "counter", charge=["7"])

    def recommend(**rules):
        return model.recommend("u01", seen="include", rules=rules)

    assert recommend(keep={"items": pd.Series([9, None]).dropna()}).item.astype(int).tolist() == [9]
    assert "every list is empty" in recommend(keep={"items": []}).attrs["notes"][0]
    assert "charges are never listed" in recommend(pin={"items": [7], "rank": 1}).attrs["notes"][0]


def test_a_changed_file_is_read_again_and_a_missing_one_refused(tmp_path):
    file = tmp_path / "rules.toml"
    with pytest.raises(NextlikeError, match="Cannot read the rules"):
        listed(file)
    for item in listed()[:2]:
        file.write_text(f"[[keep]]\nitems = ['{item}']")
        assert listed(file) == [item]


def test_tail_lowers_popular_items_as_much_for_a_short_history():
    log = clean().sample(frac=0.5, random_state=0)
    model = quick_fit(log, "counter")
    every = model.recommend(history=["i01"], k=30)
    counts = log.item_id.value_counts()
    key = every.score - 1.5 * np.log(every.item.map(counts) + counts.mean())
    steered = model.recommend(history=["i01"], tail=1).item
    assert key.set_axis(every.item)[steered].tolist() == pytest.approx(key.nlargest(10).tolist(), abs=1e-5)
    assert steered.tolist() != every.item[:10].tolist()


def test_tail_does_not_give_everyone_the_items_that_sold_once():
    once = shop().head(10).assign(product_id=[f"rare{n}" for n in range(10)])
    model = quick_fit(pd.concat([shop(), once]), "popular")
    assert model.recommend(all=True, tail=1).item.str.startswith("rare").mean() < 0.1
