"""Lists that are written in cells: `a|b`, `a, b`, `["a", "b"]`, `['a' 'b']` or `{a,b}`."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.distinct import factorize
from nextlike.parsing.table import TEXT
from nextlike.parsing.values import blank_missing, matches, to_numpy
from nextlike.sources.formats.spelling import as_text, objects_as_text

DEFAULT_SEPARATOR = "|"  # as a frame's lists are joined

_SEPARATORS = (DEFAULT_SEPARATOR, ";", ",", "\n", ">", " ")
_BRACKETED = r"(?s)^(?:\[[^\[\]]*\]|\[\s*['\"].*['\"]\s*\]|\{[^{}]*\}|\([^()]*,[^()]*\))$"
_ENTRY = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\s][^,]*)""", re.DOTALL)
_WITH_QUANTITY = (
    r"^(?P<quantity>\d{1,4}) ?[x\x{d7}] (?P<item>\D.*)$",
    r"^(?P<item>.*[^\d\s]) \(?[x\x{d7}] ?(?P<quantity>\d{1,4})\)?$",
)
_MIN_SHARE_SEPARATED = 0.05
_MIN_ENTRIES_FOR_PROOF = 3


class Entries(NamedTuple):
    values: pa.Array  # of all lists, end to end. An empty entry is null.
    counts: Array  # of each cell

    @property
    def owner(self) -> Array:
        """The cell that each value came from."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def positions(self) -> Array:
        """Each value's index in its list."""
        return np.arange(len(self.values)) - np.repeat(self.counts.cumsum() - self.counts, self.counts)


def split_cells(cells: pa.Array, separator: str) -> Entries:
    """Split each cell, at the `separator` unless it is in brackets. Repeats and the order are kept."""
    cells = blank_missing(cells).fill_null("")
    is_bracketed = matches(cells, _BRACKETED)
    if not is_bracketed.any():
        return _split_bare(cells, separator)
    inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(cells, 1, -1))
    is_quoted = is_bracketed & matches(inner, "['\"]")
    has_commas = is_bracketed & ~is_quoted & matches(inner, ",")
    is_spaced = is_bracketed & ~is_quoted & ~has_commas & matches(inner, r"^[\d\s.]*$")  # as NumPy prints numbers
    is_other = is_bracketed & ~is_quoted & ~has_commas & ~is_spaced
    groups = [
        (~is_bracketed, _split_bare(cells.filter(~is_bracketed), separator)),
        (is_quoted, _split_quoted(inner.filter(is_quoted))),
        (has_commas, _split_bare(inner.filter(has_commas), ",")),
        (is_spaced, _split_bare(inner.filter(is_spaced), " ")),
        (is_other, _split_bare(inner.filter(is_other), separator)),
    ]
    owner = np.concatenate([np.flatnonzero(chosen)[entries.owner] for chosen, entries in groups])
    values = pa.concat_arrays([entries.values for _, entries in groups])
    return Entries(values.take(np.argsort(owner, kind="stable")), np.bincount(owner, minlength=len(cells)))


def _split_bare(cells: pa.Array, separator: str) -> Entries:
    filled = pc.if_else(pc.equal(cells, ""), None, cells)
    lists = pc.utf8_split_whitespace(filled) if separator == " " else pc.split_pattern(filled, separator)
    return Entries(as_text(lists.flatten()), to_numpy(pc.list_value_length(lists).fill_null(0)))


def _split_quoted(cells: pa.Array) -> Entries:
    lists = [_read_quoted(cell) for cell in cells.to_pylist()]
    values = objects_as_text(entry for entries in lists for entry in entries)
    return Entries(values, np.fromiter(map(len, lists), np.int64))


def _read_quoted(text: str) -> list[object]:
    if not text.startswith("'"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(f"[{text}]"))
    return [bare or re.sub(r"\\(.)", r"\1", double or single) for double, single, bare in _ENTRY.findall(text)]


def split_quantities(entries: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The item and the quantity of entries such as `2 x Mug` and `Mug x2`. Without one, the quantity is null."""
    items, quantities = [], []
    for pattern in _WITH_QUANTITY:
        parts = pc.extract_regex(entries, pattern)
        items.append(pc.struct_field(parts, "item"))
        quantities.append(pc.struct_field(parts, "quantity"))
    return pc.coalesce(*items, entries), pc.coalesce(*quantities)


def are_bracketed(cells: pa.Array) -> bool:
    filled = blank_missing(cells).drop_null()
    return bool(len(filled)) and bool(matches(filled, _BRACKETED).mean() > 0.9)


def list_separators(cells: pa.Array) -> list[str]:
    """Those that many cells hold, likeliest first. Titles hold spaces, so only codes are separated by them."""
    filled = blank_missing(cells).drop_null().cast(TEXT)
    found = []
    for separator in _SEPARATORS:
        fewest = 0 if separator == DEFAULT_SEPARATOR else _MIN_SHARE_SEPARATED * len(filled)
        if pc.match_substring(filled, separator).true_count > fewest:
            found.append(separator)
    if " " in found and matches(filled, r"(?:^|\s)[^\s\d]+(?:\s|$)").any():
        found.remove(" ")
    return found


def choose_separator(cells: pa.Array) -> str:
    """The likeliest one, for cells that are known to be lists."""
    return find_separator(cells) or next(iter(list_separators(cells)), DEFAULT_SEPARATOR)


def find_separator(cells: pa.Array) -> str | None:
    """The separator that the values themselves prove, if any does.

    An item stands anywhere in a list, while the parts of `Mug, blue` or of `shop|sku` keep their places.
    """
    if are_bracketed(cells):
        return DEFAULT_SEPARATOR
    for separator in list_separators(cells):
        entries = split_cells(cells, separator)
        spellings, codes = factorize(entries.values)
        is_given = codes >= 0
        is_first = entries.positions[is_given] == 0
        times_first = np.bincount(codes[is_given], is_first, len(spellings))
        times_later = np.bincount(codes[is_given], ~is_first, len(spellings))
        recurs = times_first + times_later > 1
        expected_to_move = recurs & (times_first > 0)
        moves = times_later[expected_to_move] > 0
        if moves.sum() >= _MIN_ENTRIES_FOR_PROOF and moves.mean() > 0.5:
            return separator
    return None
