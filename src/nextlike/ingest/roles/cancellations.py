"""Order lines that a status column, or a column such as `cancelled_at`, says were not bought after all."""

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.labels.words import answer, label_key
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import sample
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import Table
from nextlike.parsing.values import matches

_ORDER_STATUS = names.Names(
    (
        "(?:order|orderline|line|lineitem|item|financial|payment|invoice|transaction|purchase|booking|shipment|delivery"
        "|(?:lineitem)?fulfill?ment|bestell|auftrags|zahlungs)(?:status|state) (?:statut|estado|stato|status)"
        "(?:de|del|do|dela)?(?:commande|pedido|ordine)",
    )
)
_BARE_STATUS = names.Names(("status statut", "state estado stato"))
_FLAG = names.Names(
    ("cancell?ed cancel cancell?ation refunded returned voided storniert",),
    ("(?:order|is|was)?{0}(?:at|on|date|time|flag)?",),
)
_CANCELLED_VALUE = names.Names(
    (
        r"(?:wc|order|payment|fully)?(?:cancell?ed|refunded|returned|failed|declined|rejected|voided)(?:by\w+|infull)? "
        "cancel cancell?ation void refund chargeback expired unavailable storniert storno erstattet retourniert "
        "annulee? remboursee? cancelad[oa] reembolsad[oa] devuelto annullato rimborsato geannuleerd отменен",
    )
)


def find_status_columns(table: Table, roles: Roles) -> list[str]:
    """Columns that can call an order off, even if none does yet: a later export may."""
    is_order_log = roles.basket is not None or roles.strength is not None
    found = []
    for name in roles.free:
        if name in _ORDER_STATUS or name in _FLAG:
            found.append(name)
        elif name in _BARE_STATUS:
            # `state` is more often a place, so its name alone does not do.
            is_plain = is_order_log and _BARE_STATUS.rank(name) == (0, 0)
            if is_plain or _says_cancelled(name, sample(table.columns[name])).any():
                found.append(name)
    return found


def cancelled_rows(table: Table, columns: list[str], order: Array) -> Array:
    """Which rows are cancelled or refunded. `order` numbers each row's order from 0."""
    cells = {name: Distinct.of(table.columns[name]) for name in columns if name in table.columns}
    # Some shops give an order's status on its first line only, and leave it blank on the others.
    continues = np.zeros(len(table), bool)
    for name, column in cells.items():
        if name not in _FLAG:
            given = column.index >= 0
            continues |= ~given & _in_any_row(given, order)
    cancelled = np.zeros(len(table), bool)
    for name, column in cells.items():
        own = _says_cancelled(name, column)
        inherits = continues & (column.index < 0)
        cancelled |= own | (inherits & _in_any_row(own & ~continues, order))
    return cancelled


def _in_any_row(flags: Array, group: Array) -> Array:
    """For each row, whether any row of its group is flagged."""
    return np.asarray(np.bincount(group, flags)[group] > 0)


def _says_cancelled(name: str, cells: Distinct) -> Array:
    is_date = matches(cells.values, r"[1-9].*\d.*\d.*\d") if name in _FLAG else np.zeros(len(cells), bool)
    words = cells.values.filter(~is_date).to_pylist()
    says = is_date.copy()
    says[~is_date] = [word in _CANCELLED_VALUE or (name in _FLAG and bool(answer(label_key(word)))) for word in words]
    return cells.spread(says, False)
