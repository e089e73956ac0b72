"""Order lines that a status column, or a column such as `cancelled_at`, says were not bought after all."""

import re
from collections.abc import Callable

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.labels.words import label_key, parse_yes_no
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import Table
from nextlike.parsing.values import matches

StatusTest = Callable[[str, Distinct], Array]  # from a column's name and cells to a mask of rows

_STATUS_FORMS = ("{0}(?:name|code|label|text)?",)
_ORDER_STATUS = names.Names(
    (
        "(?:order|orderline|line|lineitem|item|financial|payment|invoice|transaction|purchase|booking|shipment|delivery"
        "|refund|return|(?:lineitem)?fulfill?ment|bestell|auftrags|zahlungs)(?:status|state) "
        "(?:statut|etat|estado|stato|status)(?:de|del|do|dela)?(?:commande|pedido|ordine)",
    ),
    _STATUS_FORMS,
)
_ANY_STATUS = names.Names(("status poststatus statut", "state etat estado stato"), _STATUS_FORMS)
_FLAG = names.Names(
    ("cancell?ed cancel cancell?ation refunded returned voided storniert",),
    ("(?:order|is|was)?{0}(?:at|on|date|time|flag)?",),
)
_SOLD = names.Names(
    (
        "(?:wc)?(?:paid|completed?|delivered|shipped|fulfilled|processing|invoiced|dispatched) bezahlt versendet "
        "geliefert livree? expediee? payee? entregado enviado pagado consegnato spedito",
    )
)
_CANCELLED_WORD = re.compile(
    r"cancel(?:l?ed|l?ation|ad[oa])?|refund(?:ed)?|returned|void(?:ed)?|chargeback|fraud|storniert|storno|erstattet"
    r"|retourniert|annulee?|remboursee?|reembolsad[oa]|devuelto|annullato|rimborsato|geannuleerd|отменен"
)
_HEDGING_WORD = re.compile(r"partial(?:ly)?|part|teil\w*|not?|non|request(?:ed)?|pending|denied|rejected|declined")
_UNPAID = names.Names(("(?:wc|order|payment)?(?:failed|declined|rejected|expired) unavailable fehlgeschlagen",))
_DATE = r"^\d{8,}$|\d[-/. ]\w+[-/., ]+\d\d|^\pL{3,}\.? \d"
_NO_DATE = r"^(?:000[01]|1900|1970)-01-01|^9999-"  # what databases write for "never"


def find_status_columns(table: Table, roles: Roles) -> list[str]:
    """Columns that can cancel an order, even if none does yet: a later export may."""
    has_orders = roles.basket is not None or (roles.strength or "") in names.QUANTITY
    found = [name for name in roles.free if _is_order_status(table, name, has_orders)]
    if has_orders or found:
        flags = [name for name in roles.free if name in _FLAG]
        found = [name for name in roles.free if name in found or name in flags]
    # What holds for most rows is no exception: in a log of loans, everything is returned.
    return [name for name in found if says_cancelled(name, sample_values(table.columns[name])).mean() <= 0.5]


def is_flag_column(name: str) -> bool:
    """Whether the column is blank unless the order is cancelled, so that JSON exports often leave it out."""
    return name in _FLAG


def _is_order_status(table: Table, name: str, has_orders: bool) -> bool:
    if name in _ORDER_STATUS:
        return True
    rank = _ANY_STATUS.rank(name)
    if rank is None:
        return False
    # A bare status may be a subscriber's or a series', and `state` is more often a place.
    tells_of_sales = any(value in _SOLD for value in sample_values(table.columns[name]).values[:100].to_pylist())
    return (tells_of_sales and not names.RATING.among(table.columns)) or (has_orders and rank[0] == 0)


def flag_rows(test: StatusTest, table: Table, columns: list[str], order: Array) -> Array:
    """The rows of which any of the columns passes the `test`. `order` numbers each row's order from 0."""
    cells = {name: Distinct.of(table.columns[name]) for name in columns if name in table.columns}
    # Some shops give an order's status on its first line only, and leave it blank on the others.
    continues = np.zeros(len(table), bool)
    for name, column in cells.items():
        if name not in _FLAG and not names.fold_name(name).startswith(("refund", "return")):
            given = column.index >= 0
            continues |= ~given & in_any_row(given, order)
    flagged = np.zeros(len(table), bool)
    for name, column in cells.items():
        own = test(name, column)
        inherits = continues & (column.index < 0)
        flagged |= own | (inherits & in_any_row(own & ~continues, order))
    return flagged


def in_any_row(flags: Array, group: Array) -> Array:
    """For each row, whether any row of its group is flagged."""
    return np.asarray(np.bincount(group, flags)[group] > 0)


def says_cancelled(name: str, cells: Distinct) -> Array:
    """Cancelled, refunded or returned, which is final."""
    if name not in _FLAG:
        return cells.spread(np.array([_is_cancelled(value) for value in cells.values.to_pylist()], bool), False)
    is_date = matches(cells.values, _DATE)
    words = cells.values.filter(~is_date).to_pylist()
    answers = [parse_yes_no(label_key(word)) for word in words]
    says = is_date & ~matches(cells.values, _NO_DATE)
    if not any(answered is None and word[0].isdigit() for word, answered in zip(words, answers, strict=True)):
        # Otherwise it holds counts or amounts, which may be of part of the line.
        says[~is_date] = [bool(answered) or _is_cancelled(word) for word, answered in zip(words, answers, strict=True)]
    return cells.spread(says, False)


def says_unpaid(name: str, cells: Distinct) -> Array:
    """A failed payment, which another attempt may still make good."""
    if name in _FLAG:
        return np.zeros(len(cells.index), bool)
    return cells.spread(np.array([value in _UNPAID for value in cells.values.to_pylist()], bool), False)


def _is_cancelled(status: str) -> bool:
    words = [names.fold_name(word) for word in names.split_words(status)]
    return any(map(_CANCELLED_WORD.fullmatch, words)) and not any(map(_HEDGING_WORD.fullmatch, words))
