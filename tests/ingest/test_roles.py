"""Exports as shops and services write them, and the same events in other layouts, read with no options."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from log_helpers import listing, pieces_of, read, said

from nextlike.errors import NextlikeError

LAYOUTS = Path(__file__).parents[1] / "layouts"
SHOP = {"events": 440, "users": 38, "items": 40}
ORDERS = SHOP | {"baskets": 150}
TILL = ORDERS | {"users": 0, "anonymous": 150}
PAIRS = {"events": 480, "users": 40, "items": 40}
FUNNEL = {"events": 513, "users": 35, "items": 40, "likes": 49, "labelled": 358}


def assert_outcome(dataset, expected):
    events, preprocessor = dataset.events, dataset.preprocessor
    outcome = vars(preprocessor.schema.roles) | {
        "events": len(events),
        "users": len(preprocessor.users) - 1,
        "anonymous": events.users - len(preprocessor.users),
        "items": len(preprocessor.items) - 1,
        "baskets": len(np.unique(events.basket)),
        "likes": int((events.label == 1).sum()),
        "labelled": int(events.labelled.sum()),
    }
    assert {key: outcome[key] for key in expected} == expected


def list_offers(path):
    """The refusal, and the options of each command in it."""
    with pytest.raises(NextlikeError) as refusal:
        read(path)
    commands = [shlex.split(line) for line in re.findall(r"^    nextlike fit (.*)", str(refusal.value), re.MULTILINE)]
    assert all(command[0] == str(path) for command in commands)
    return str(refusal.value), [
        {flag[2:].replace("-", "_"): value for flag, value in zip(command[1::2], command[2::2], strict=True)}
        for command in commands
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shopify_guests.csv", ORDERS | {"users": 35, "anonymous": 50, "basket": "Name"}),
        ("olist_joined.csv", ORDERS | {"user": "customer_unique_id", "time": ["order_purchase_timestamp"]}),
        ("woocommerce.csv", ORDERS | {"item": "SKU", "line": "Item #"}),
        ("members.csv", SHOP),
        ("instacart_joined.csv", ORDERS | {"time": ["order_number"]}),
        ("bakery.csv", TILL),
        ("bakery_no_header.csv", {"events": 605, "anonymous": 300, "items": 90, "time": ["1", "2"]}),
        ("kuairand.csv", PAIRS | {"time": ["time_ms"], "label": "is_click"}),
        ("event_value.csv", PAIRS | {"likes": 194, "label": "EVENT_VALUE"}),
        ("signed_weight.csv", PAIRS | {"likes": 283, "labelled": 480}),
        ("constant_time.tsv", PAIRS | {"label": "3"}),
        ("ad_clicks.csv", PAIRS | {"item": "adgroup_id", "likes": 99}),
        ("click_watch.csv", {"events": 464, "likes": 106, "labelled": 358}),
        ("tianchi_codes.csv", FUNNEL),
        ("taobao_no_header.csv", FUNNEL),
        ("steam_raw.csv", {"users": 25, "items": 40}),
        ("yoochoose_mixed_category.dat", {"events": 440, "users": 150, "items": 40, "label": None}),
    ],
)
def test_exports(name, expected):
    assert_outcome(read(LAYOUTS / name), expected)


def test_a_log_with_no_item_id_is_no_table(cli):
    refusal = cli("fit", LAYOUTS / "events_no_item_id.csv", "--dry-run").refusal()
    assert "is the item" in refusal
    [command] = re.findall(r"^    nextlike (.*)", refusal, re.MULTILINE)
    assert re.search(r"item +product_category", cli(*shlex.split(command), "--dry-run").err)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("scrobbles.csv", "one person's history"), ("netflix.txt", "line"), ("news_behaviors.tsv", "which column")],
)
def test_no_command_is_offered_where_none_would_do(name, cause):
    refusal, offers = list_offers(LAYOUTS / name)
    assert cause in refusal
    assert offers == []


def make_shop():
    """The lines of `woocommerce.csv`, as columns to lay out anew."""
    lines = pd.read_csv(LAYOUTS / "woocommerce.csv")
    email, order = lines["Email (Billing)"], lines["Order Number"]
    user = email.str.extract(r"(\d+)")[0].astype(int) + 100
    time = pd.to_datetime(lines["Order Date"])
    item = lines["SKU"].str[3:].astype(int) + 500
    columns = {"order": order, "user": user, "email": email, "item": item, "sku": lines["SKU"], "time": time}
    return pd.DataFrame(columns).assign(
        name=lines["Item Name"],
        kind=lines["Item Name"].str.split().str[1],
        line=lines["Item #"],
        tens=lines["Item #"] * 10,
        quantity=np.random.default_rng(0).geometric(0.7, len(lines)),
        row=lines.index + 70_001,
        empty=None,
        one=1,
        flag=lines.index % 2,
        stars=item % 5 + 1,
        some_skus=lines["SKU"].where(item % 3 > 0),
        size_sku=lines["SKU"] + "-" + (lines.index % 2).astype(str),
        first_line_id=order.where(lines["Item #"] == 1),
        one_off=order + 9_000,
        nth=order.groupby(user).rank(method="dense").astype(int),
        day=time.dt.date,
        clock=time.dt.time,
        day_count=(time - time.min()).dt.days + 1,
        epoch=time.astype("datetime64[s]").astype("int64"),
        later=time + pd.Timedelta(hours=1),
        signup=time.groupby(user).transform("min"),
    )


def lay_out(folder, columns):
    """Write `columns`, such as "Customer=user,Date=day". With no names, the file has no header."""
    parts = [part.split("=") for part in columns.split(",")]
    path = folder / "export.csv"
    header = [part[0] for part in parts] if "=" in columns else False
    make_shop()[[part[-1] for part in parts]].to_csv(path, index=False, header=header)
    return path


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("item_id=row,created_at=time,sku,qty_ordered=quantity,increment_id=order,Customer ID=user", ORDERS),
        ("Transaction ID=row,Order No=order,Buyer=email,Item Name=name,SKU=empty", ORDERS | {"basket": "Order No"}),
        ("Order ID=first_line_id,Ref=order,email,sku,date=time", ORDERS | {"basket": "Ref"}),
        ("order_id=empty,user,item,time", ORDERS | {"basket": None}),
        ("order,user,SKU=some_skus,Product Name=name", ORDERS | {"item": "Product Name"}),
        ("Item=tens,Customer=user,Material=item,Created On=time", ORDERS | {"item": "Material"}),
        ("amazon-order-id=order,order-item-id=row,buyer-email=email,sku", ORDERS | {"basket": "amazon-order-id"}),
        ("order_number=order,billing_email=email,item_name=name", ORDERS),
        ("order_id=order,customer_id=one_off,email,sku", ORDERS | {"user": "email"}),
        ("customer_id=one_off,user_id=user,sku,time", ORDERS | {"user": "user_id"}),
        (
            "Date=day,Time=clock,Item=name,SKU=size_sku,Transaction ID=order,Customer ID=empty",
            {"item": "SKU", "user": None},
        ),
        ("date=day,time=clock,ticket=order,article=name,quantity", TILL),
        ("TransactionNo=order,Items=name,DateTime=time", TILL),
        ("user,item,date=day,server_time=epoch", ORDERS | {"time": ["server_time"]}),
        ("user,item,approved_at=later,placed_at=time", {"time": ["placed_at"]}),
        ("user,item,created_at=signup,bought_on=time", ORDERS | {"time": ["bought_on"]}),
        ("user,order,item,trip=nth", ORDERS | {"time": ["trip"]}),
        ("user,order_number=nth,item", ORDERS | {"time": ["order_number"]}),
        ("household_key=user,BASKET_ID=order,DAY=day_count,PRODUCT_ID=item", SHOP | {"time": ["DAY"]}),
        ("user,item,day,clock", ORDERS),
        ("day,clock,order,name,quantity", TILL | {"strength": "5", "label": None}),
    ],
)
def test_other_layouts_of_orders(tmp_path, columns, expected):
    assert_outcome(read(lay_out(tmp_path, columns)), expected)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("siparis=order,musteri=user,urun=name,tarih=time", ORDERS),
        ("urun=name,kategori=kind,musteri=user,tarih=time", ORDERS),
        ("Order=order,Item=line,Customer=user,Goods=name", ORDERS),
        ("item_id=row,customer_id=user,name,date=time", ORDERS),
        ("order,user,item,quantity,time", ORDERS | {"strength": "4", "label": None}),
        ("order,user,sku,day", SHOP),
        ("time,name,user", ORDERS),
        ("day,clock,name,order", TILL),
    ],
)
def test_the_offered_command_reads_right(tmp_path, columns, expected):
    path = lay_out(tmp_path, columns)
    _, [options] = list_offers(path)
    assert_outcome(read(path, **options), expected)


def test_an_orders_number_orders_the_history(tmp_path):
    path = lay_out(tmp_path, "user_id=user,order_id=one_off,order_number=nth,product_id=item")
    pd.read_csv(path).sample(frac=1, random_state=0).to_csv(path, index=False)
    by_number = listing(read(path), "user", "item", "basket")
    by_time = listing(read(lay_out(tmp_path, "user_id=user,time,product_id=item")), "user", "item", "basket")

    def list_baskets(events):
        frame = pd.DataFrame(events, columns=["user", "item", "basket"])
        return frame.groupby(["user", "basket"])["item"].apply(frozenset).groupby("user").apply(list).to_dict()

    assert list_baskets(by_number) == list_baskets(by_time)


def test_users_who_come_only_in_later_pieces_are_kept(tmp_path):
    lines = make_shop()[["order", "user", "item", "time"]].astype({"user": "Int64"})
    lines.loc[lines["order"] < 1_080, "user"] = None
    lines.to_csv(tmp_path / "log.csv", index=False)
    with pieces_of(4_000):
        assert_outcome(read(tmp_path / "log.csv"), {"events": 440, "users": lines["user"].nunique()})


def make_funnel(column, words):
    events = pd.read_csv(LAYOUTS / "taobao_no_header.csv", names=["user", "item", "category", column, "time"])
    events[column] = events[column].map(dict(zip(["pv", "cart", "buy"], words, strict=True)))
    return events.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ("tur", ["goruntuleme", "sepet", "satin"]),
        ("event_type", ["Z", "B", "M"]),
        ("metric", ["Viewed Product", "Added to Cart", "Placed Order"]),
        ("event", ["view", "cart", "konversiyon"]),
        ("action_type", [0, 3, 2]),
        ("event_type_id", [1, 2, 3]),
    ],
)
def test_event_types_in_quick_succession_are_a_funnel(column, words):
    dataset = read(make_funnel(column, words))
    assert_outcome(dataset, FUNNEL)
    assert f"is {words[-1]}:" in said(dataset, "like")


def test_a_stage_inside_another_name_is_no_like():
    events = make_funnel("event", ["view", "purchase_intent", "purchase"])
    assert "is purchase:" in said(read(events), "like")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("timestamp=time,customer_id=user,main_product_id=item,is_fraud=flag", {"label": "is_fraud", "item": None}),
        ("order_id=order,ship_product_id=item,date=day,late=flag", {"label": "late", "item": None}),
        ("user,item,one,flag", {"label": "4", "item": None}),
        ("receipt=order,sku,time,operator_user_id=user", TILL),
        ("user,item,stars,time", {"label": "3"}),
        ("user,item,email,time", {"label": None}),
    ],
)
def test_weak_signs_make_no_role(tmp_path, columns, expected):
    assert_outcome(read(lay_out(tmp_path, columns)), expected)


def test_a_category_that_changes_at_random_is_no_funnel():
    events = make_funnel("event", ["view"] * 3).drop(columns="event")
    events["device"] = np.random.default_rng(0).choice(["web", "app"], len(events), p=[0.7, 0.3])
    assert_outcome(read(events), {"label": None})


def test_neither_a_session_nor_a_mixed_column_is_offered_as_the_item(tmp_path):
    events = make_funnel("action", ["view", "search", "buy"]).drop(columns="category")
    events["reference"] = events.pop("item").astype(str).mask(events["action"] == "search", "Paris, France")
    events["session_id"] = events["user"].astype(str) + "-" + (events["time"] // 86_400).astype(str)
    events.to_csv(tmp_path / "log.csv", index=False)
    assert list_offers(tmp_path / "log.csv")[1] == []
