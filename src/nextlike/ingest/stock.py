"""Find the columns of an item list that say what is in stock, and read them."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.labels.words import parse_yes_no
from nextlike.parsing import names
from nextlike.parsing.cell_errors import make_cell_error
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.names import Names, fold_name
from nextlike.parsing.numbers import NumberStyle, is_numeric, read_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.values import MISSING, matches

# A cell's stock status. The order lets `max` join warehouses: one that has the item outweighs those that do not.
UNSTATED, OUT, IN = 0, 1, 2
SAMPLE_CELLS = 200

_IN_STOCK = (
    "instock available onhand stocked salable saleable sellable (?:afn|mfn)?fulfillable "
    "auflager verfugbar lieferbar vorratig enstock disponible disponibile "
    "disponivel emestoque opvoorraad beschikbaar leverbaar ilager dostepny dostepne вналичии 有货"
)
_SOLD_OUT = (
    "outofstock outstock oos nostock notinstock soldout unavailable notavailable discontinued ausverkauft "
    "notstocked "
    "nichtverfugbar nichtlieferbar nichtauflager nichtvorratig vergriffen epuise rupture enrupture rupturedestock "
    "enrupturedestock indisponible agotado sinstock nodisponible esaurito nondisponibile esgotado semestoque "
    "indisponivel uitverkocht nietopvoorraad slutsald niedostepny нетвналичии 缺货 无货 售罄"
)
_STOCK = (
    "stock stocks inventory availability avail soh bestand bestands lagerbestand verfugbarkeit disponibilite "
    "existencia existencias inventario disponibilidad giacenza scorte disponibilita estoque disponibilidade voorraad "
    "beschikbaarheid lagersaldo stanmagazynowy dostepnosc остаток остатки наличие 库存"
)
_AMOUNT = "quantity|qty|units|count|amount|total|menge|anzahl|quantite|cantidad|quantita|quantidade|aantal"
_BEFORE = (
    f"(?:{_AMOUNT}|number|num|is|has|current|currently|available|free|remaining|item|items|product|variant|warehouse)"
)
_AFTER = f"(?:{_AMOUNT}|level|status|state|flag|yn|left|balance|onhand|available|availability|forsale|now|数量|量)"
_FORMS = (f"{_BEFORE}?{_BEFORE}?{{0}}{_AFTER}?{_AFTER}?",)
_STOCK_NAMES = Names((f"{_IN_STOCK} {_STOCK}",), _FORMS)
_SOLD_OUT_NAMES = Names((_SOLD_OUT,), _FORMS)
_QUANTITY_NAMES = Names(("quantity qty units menge anzahl quantite cantidad quantita quantidade aantal количество",))
_STATUS_NAMES = Names(("status state statut estado",))
# In a name such as stock_berlin, any other word is taken for a warehouse, except these.
_NO_WAREHOUSE = re.compile(
    "id|code|no|nr|num|number|nummer|ref|key|sku|item|name|title|description|type|class|group|category|location|bin|"
    "value|price|cost|min|minimum|max|maximum|low|safety|reorder|target|threshold|alert|buffer|reserved|committed|"
    "incoming|expected|opening|initial|previous|last|change|delta|turnover|age|days|weeks|date|time|at|on|from|since|"
    "until|to|updated|manage|managed|track|tracked|tracker|tracking|policy|config|photo|image|url|note|notes|"
    "size|sizes|color|colors|colour|colours|out|not|back|when|sold|ordered|received|wert|ort|platz"
)

_YES_MARKS = {"x", "ok", "✓", "✔", "✅", "tak", "да", "是", "有"}
_NO_MARKS = {
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "none",
    "nil",
    "✗",
    "✘",
    "❌",
    "nee",
    "nej",
    "nie",
    "нет",
    "否",
    "无",
}
_SOME_STOCK = "in low lowstock medium high limited limitedstock limitedavailability fewleft onlineonly instoreonly"
_IN_STOCK_CELLS = Names((_IN_STOCK, _SOME_STOCK))
_SOLD_OUT_CELLS = Names((f"{_SOLD_OUT} out (?:on)?backorder(?:ed)? preorder presale comingsoon",))
_CELL_FORM = r"^(?:https?://schema\.org/|currently |temporarily |sofort )"
_COUNT = re.compile(
    r"(?:only |[>≥~]=? ?|[<≤]=? ?(?!1\b))?(-?\d[\d.,]*)(?: ?- ?\d+)? ?\+? ?"
    r"(?:pcs?|pieces?|units?|items?|ea|each|kg|left|in stock|available|stk|stück|uds|pz)?\.?"
)


def is_stock_name(name: str) -> bool:
    return name in _STOCK_NAMES or name in _SOLD_OUT_NAMES


def find_stock_columns(table: Table, candidates: Iterable[str], *, has_users: bool) -> list[list[str]]:
    """The `candidates` that give stock, in groups. The columns of one group are warehouses."""
    candidates = list(candidates) if table.has_header else []
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name in candidates:
        if is_stock_name(name):
            groups[fold_name(name)].append(name)
    found = list(groups.values())
    if any(name in _STOCK_NAMES for name in candidates):
        # Beside a count of what is available, a count of what is not is of damaged or held units.
        return [group for group in found if not _counts_held_units(table, group[0])]
    found += [[name] for name in candidates if name in _STATUS_NAMES and _holds_stock_words(table, name)]
    # Less sure names count only where the cells look like stock. Beside users, a quantity is what they bought.
    others = [name for name in candidates if not is_stock_name(name)]
    warehouses = [name for name in others if _names_warehouse(name) and _is_mostly_readable(table, name)]
    quantities = [name for name in others if name in _QUANTITY_NAMES and is_numeric(table.columns[name])]
    less_sure = warehouses or ([] if has_users else quantities)
    return [*found, less_sure] if less_sure else found


def read_stock(table: Table, groups: list[list[str]]) -> Array:
    """Each row's stock status. A row is OUT if any group says so, as when a count is 5 and a flag says "sold out"."""
    by_group = []
    for warehouses in groups:
        by_group.append(np.max([_read_column(table, name) for name in warehouses], axis=0))
    is_out = np.equal(by_group, OUT).any(axis=0)
    return np.where(is_out, OUT, np.max(by_group, axis=0))


def _counts_held_units(table: Table, name: str) -> bool:
    has_digits = matches(table.columns[name].drop_null()[:SAMPLE_CELLS], r"^\d+$").any()
    return fold_name(name) == "unavailable" and bool(has_digits)


def _holds_stock_words(table: Table, name: str) -> bool:
    cells = table.columns[name].drop_null().unique()[:SAMPLE_CELLS].to_pylist()
    return bool(cells) and all(cell in _SOLD_OUT_CELLS or cell in _IN_STOCK_CELLS for cell in cells)


def _names_warehouse(name: str) -> bool:
    words = names.split_words(name)
    has_stock_word = any(word in _STOCK_NAMES or word == "lager" for word in words)  # a bare Lager may name the place
    return has_stock_word and not any(map(_NO_WAREHOUSE.fullmatch, words))


def _is_mostly_readable(table: Table, name: str) -> bool:
    cells = table.columns[name].drop_null()[:SAMPLE_CELLS]
    readable = sum(_read_word(cell, IN, OUT) is not None for cell in cells.to_pylist())
    return 2 * readable > len(cells)


def _read_column(table: Table, name: str) -> Array:
    values, index = factorize(table.columns[name])
    yes, no = (OUT, IN) if name in _SOLD_OUT_NAMES else (IN, OUT)
    numbers, _ = read_numbers(values, NumberStyle.COMMA_GROUPS)  # any style will do: only the sign counts
    status = np.where(numbers > 0, yes, no)
    for position in np.flatnonzero(np.isnan(numbers)):
        meaning = _read_word(values[position].as_py(), yes, no)
        if meaning is None:
            cure = "Write a count, yes or no, or 'in stock' or 'out of stock'; or rename the column if it is no stock."
            raise make_cell_error(
                table, name, int(np.argmax(index == position)), f"does not say what is in stock. {cure}"
            )
        status[position] = meaning
    blank = no if _holds_only_ticks(values) else UNSTATED
    return spread(status, index, blank)


def _read_word(cell: str, yes: int, no: int) -> int | None:
    """`yes` and `no` are what those answers mean in this column. "Sold out" means the same in any."""
    text = re.sub(_CELL_FORM, "", " ".join(cell.casefold().split()))
    if text in _SOLD_OUT_CELLS:
        return OUT
    if text in _IN_STOCK_CELLS:
        return IN
    if _is_yes(text):
        return yes
    if text in _NO_MARKS or parse_yes_no(text) is False:
        return no
    if cell in MISSING or text in ("unknown", "untracked", "not tracked"):
        return UNSTATED
    count = _COUNT.fullmatch(text)
    if count is None:
        return None
    is_positive = not count[1].startswith("-") and re.search("[1-9]", text)
    return yes if is_positive else no


def _is_yes(text: str) -> bool:
    return text in _YES_MARKS or parse_yes_no(text) is True


def _holds_only_ticks(values: pa.Array) -> bool:
    """Where a column has one spelling of yes and otherwise blanks, a blank is a no. A count of 1 is no tick."""
    return len(values) == 1 and _is_yes(values[0].as_py().casefold()) and not is_numeric(values)
