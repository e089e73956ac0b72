"""Order lines: cancelled, returned, and spread over several exports."""

import numpy as np
import pandas as pd
import pytest
from fit_helpers import counter, held, shop
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import listing, read, write

from nextlike.data.events import Kind

COLUMNS = ["customer_id", "order_id", "product_id", "date", "quantity", "status"]
BASE = pd.DataFrame(
    [(f"c{n % 3}", f"base{n}", f"p{n % 4}", f"2024-01-0{1 + n // 3}", 1, "paid") for n in range(9)], columns=COLUMNS
)


def orders(*rows):
    return pd.DataFrame(rows, columns=COLUMNS)


def purchases(dataset):
    events = listing(dataset, "item", "kind", "strength")
    return [(item, strength) for item, kind, strength in events if kind == Kind.TAKEN]


@pytest.mark.parametrize(
    ("column", "kept", "called_off"),
    [
        ("Order Status", "Completed", "Cancelled"),
        ("status", "partially_refunded", "REFUNDED"),
        ("order_status", "delivered", "canceled"),
        ("state", "complete", "wc-failed"),
        ("post_status", "wc-completed", "wc-cancelled"),
        ("order-status", "Shipped - Delivered to Buyer", "Shipped - Returned to Seller"),
        ("Status Name", "Return requested", "Cancelled - Out of stock"),
        ("refund_status", "not refunded", "refunded"),
        ("État", "Livré", "Annulé"),
        ("cancelled_at", "1970-01-01 00:00:00", "3 Jan 2024"),
        ("Bestellstatus", "versendet", "storniert"),
        ("is_cancelled", "false", "true"),
        ("Cancelled at", "", "2024-01-03 10:00"),
    ],
)
def test_cancelled_and_refunded_orders_are_no_purchases(tmp_path, column, kept, called_off):
    text = f"customer,order_id,sku,date,{column}\na,1,x,2024-01-01,{kept}\na,2,y,2024-01-02,{called_off}"
    assert purchases(read(write(tmp_path, text))) == [("x", 1)]


@pytest.mark.parametrize(
    ("column", "values", "has_orders"),
    [
        ("status", ["returned", "returned", "on loan"], True),
        ("returned_at", ["2024-02-01", "2024-02-02", ""], True),
        ("status", ["active", "active", "cancelled"], False),
        ("cancelled_at", ["", "", "2024-02-01"], False),
        ("refunded", ["0", "1", "12.50"], True),
    ],
    ids=["loans", "dates of return", "subscribers", "ends of subscriptions", "partial refunds"],
)
def test_other_statuses_cancel_nothing(column, values, has_orders):
    log = BASE.drop(columns=["status"] if has_orders else ["status", "order_id", "quantity"])
    assert len(purchases(read(log.assign(**{column: values * 3})))) == 9


def test_a_payment_that_failed_may_still_succeed():
    paid = orders(("c0", "A", "mug", "2024-02-01", 1, "paid"))
    failed, expected = paid.assign(status="failed"), held(counter(pd.concat([BASE, paid])))
    assert held(counter(BASE).update(failed).update(paid)) == expected
    assert held(counter(pd.concat([BASE, failed, paid]))) == expected


@pytest.mark.parametrize("column", ["state", "status"])
def test_the_first_cancellation_may_come_in_an_update(column):
    later = orders(("c0", "A", "mug", "2024-02-01", 1, "canceled"))
    first, later = (rows.drop(columns=["order_id", "quantity"]) for rows in (BASE, later))
    model = counter(first.rename(columns={"status": column})).update(later.rename(columns={"status": column}))
    assert "mug" not in set(model.catalogue()["item"])


def test_a_status_on_an_orders_first_line_holds_for_the_rest(tmp_path):
    text = """
        Email,order_id,Financial Status,Lineitem fulfillment status,Cancelled at,Created at,Lineitem sku
        a@example.com,1,paid,fulfilled,,2024-01-01,kept
        a@example.com,1,,cancelled,,2024-01-01,out of stock
        a@example.com,1,,fulfilled,,2024-01-01,kept too
        a@example.com,2,refunded,fulfilled,,2024-01-02,refunded
        a@example.com,2,,fulfilled,,2024-01-02,refunded too
        a@example.com,3,paid,pending,2024-01-04,2024-01-03,cancelled
        a@example.com,3,,pending,,2024-01-03,cancelled too
    """
    assert purchases(read(write(tmp_path, text))) == [("kept", 1), ("kept too", 1)]


def test_one_lines_date_of_cancellation_leaves_the_others(tmp_path):
    text = "user,order_id,sku,date,cancelled_at\na,1,x,2024-01-01,2024-01-02\na,1,y,2024-01-01,\na,2,z,2024-01-03,"
    assert purchases(read(write(tmp_path, text))) == [("y", 1), ("z", 1)]


@pytest.mark.parametrize(
    ("quantities", "kept"),
    [
        ([5, -5], []),
        ([5, -2], [5]),
        ([5, -2, -3], []),
        ([5, 3, -3], [5]),
        ([5, 3, -8], []),
        ([-5, 5], [5]),
        ([5, -5, 4], [4]),
        ([0.3, -0.1, -0.2], []),
    ],
)
def test_a_purchase_returned_in_full_is_none(quantities, kept):
    log = pd.DataFrame({"user": "a", "item": "x", "quantity": quantities, "time": range(len(quantities))})
    assert purchases(read(log)) == [("x", quantity) for quantity in kept]


def test_an_item_returned_in_full_is_neither_bought_again_nor_new():
    log = shop().assign(quantity=1)
    last = log["timestamp"].max()
    bought = {"customer_id": "regretful", "order_id": ["a", "b"], "product_id": "p30", "quantity": [900, -900]}
    model = counter(pd.concat([log, pd.DataFrame(bought | {"timestamp": [last, last + 60]})]))
    assert list(model.recommend("regretful")["item"]) == list(model.recommend("stranger")["item"])
    assert model.recommend("regretful", seen="only").empty
    assert "p30" not in set(model.recommend("regretful", k=100, seen="exclude")["item"])


@pytest.mark.parametrize(
    ("exports", "units"),
    [
        ([[("A", 1)], [("B", 1)]], 2),  # a second order on the same date
        ([[("A", 2)], [("A", 3)]], 5),  # an order split over two exports
        ([[("A", 2), ("A", 3)], [("A", 3)], [("A", 2), ("A", 3)]], 5),
        ([[("A", 2)], [("A", 2), ("A", 2)], [("A", 2)]], 4),
        ([[("A", 1), ("B", 1)], [("B", 1), ("C", 1)]], 3),
    ],
)
def test_different_lines_add_up_and_equal_ones_overlap(tmp_path, exports, units):
    first, *later = (orders(*[("c0", order, "mug", "2024-02-01", n, "paid") for order, n in each]) for each in exports)
    model = counter(pd.concat([BASE, first]))
    for export in later:
        model.update(export)
    whole = orders(("c0", "A", "mug", "2024-02-01", units, "paid"))
    assert held(model) == held(counter(pd.concat([BASE, whole])))


def test_line_numbers_tell_equal_lines_apart():
    line = orders(("c0", "A", "mug", "2024-02-01", 1, "paid"))
    parts = [BASE.assign(line_no=1), line.assign(line_no=1), line.assign(line_no=2)]
    model = counter(parts[0]).update(parts[1]).update(parts[2]).update(pd.concat(parts))
    assert held(model) == held(counter(pd.concat(parts)))


def test_an_export_with_other_columns_or_statuses_adds_nothing():
    log = pd.concat([BASE, BASE[:2].assign(quantity=4)])
    model = counter(log)
    for export in (log.assign(status="shipped"), log.assign(note="new"), log.drop(columns="quantity")):
        assert not model.update(export).last_update["changed"]


def test_an_order_that_is_cancelled_later_stays_cancelled():
    first, second = (orders(("c0", order, "mug", "2024-02-01", 2, "paid")) for order in "AB")
    model = counter(pd.concat([BASE, first, second])).update(first.assign(status="cancelled"))
    assert held(model) == held(counter(pd.concat([BASE, first.assign(status="cancelled"), second])))
    assert not model.update(pd.concat([first, second])).last_update["changed"]
    model.update(second.assign(status="refunded"))
    assert "mug" not in set(model.recommend("c0", seen="only")["item"])


@pytest.mark.parametrize("guest", ["guest", "Anonymous", "-1"])
def test_a_guest_first_met_in_an_update_is_nobody(guest):
    later = orders(*[(guest, f"g{n}", f"p{n}", f"2024-02-0{n + 1}", 1, "paid") for n in range(3)])
    model = counter(BASE).update(later)
    assert model.stored_users([guest]) == [None]
    assert held(model) == held(counter(pd.concat([BASE, later])))


def test_without_times_a_line_counts_as_often_as_in_the_file_that_has_it_most():
    log = BASE[["customer_id", "product_id"]]
    model = counter(pd.concat([log, log[:4]])).update(pd.concat([log[:1]] * 3))
    assert model.catalogue()["events"].sum() == 9 + 4 + 1


def test_without_times_another_quantity_is_another_purchase_and_another_play_count_is_not():
    for column, events in (("quantity", 10), ("plays", 9)):
        log = BASE[["customer_id", "product_id"]].assign(**{column: 2})
        assert counter(log).update(log[:1].assign(**{column: 3})).catalogue()["events"].sum() == events


LINES = st.tuples(st.integers(0, 5), st.sampled_from(["mug", "jug"]), st.sampled_from([1, 2, 3, -2]))


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(LINES, min_size=1, max_size=12, unique=True), st.sets(st.integers(0, 5), max_size=2), st.randoms())
def test_any_overlapping_exports_end_as_one_file_would(lines, cancelled, random):
    rows = [(f"c{order % 2}", order, item, f"2024-02-0{1 + order // 4}", n, "paid") for order, item, n in lines]
    placed = orders(*rows)
    final = placed.assign(status=np.where(placed["order_id"].isin(cancelled), "cancelled", "paid"))
    places = list(range(len(rows)))
    random.shuffle(places)
    exports = [final.iloc[places[start : start + 4]] for start in range(0, len(rows), 3)]
    exports.append(placed.iloc[places[:5]])  # from before the cancellations
    random.shuffle(exports)
    model = counter(pd.concat([BASE, exports[0]]))
    for export in exports[1:]:
        model.update(export, train=False)
    assert held(model) == held(counter(pd.concat([BASE, final])))
