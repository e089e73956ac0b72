"""Parse the conditions of `--where`, given as text or as a mapping."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import NamedTuple

from nextlike.errors import NextlikeError
from nextlike.ingest.vocabulary import as_texts
from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import format_list, quote_short

Conditions = Mapping[str, object] | Sequence[str]

OPERATORS = ("=", "!=", "<", "<=", ">", ">=")
_SYNONYMS = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_SIGNS = sorted([*OPERATORS, *_SYNONYMS], key=len, reverse=True)  # so that <= is found before <
_SIGN = re.compile("|".join(_SIGNS))
_STRAY_SIGN = re.compile(r"[!~^*+&|=<>≠≤≥]\s*$")
_EXAMPLE = "as in --where genres=Comedy or --where 'price<=5'"


class Condition(NamedTuple):
    column: str
    operator: str  # one of OPERATORS
    value: str | None  # None where a mapping gave no value, which no cell equals
    is_number: bool = False  # it came as a Python or JSON number, so its point is a decimal point

    def refusal(self, problem: str) -> NextlikeError:
        written = f"{self.column}{self.operator}{self.value or ''}"
        return NextlikeError(f"--where {quote_short(written)} {problem}")


def parse_conditions(given: Conditions, columns: Collection[str]) -> list[Condition]:
    """One condition for each value given, under the column's name as it stands in `columns`."""
    if isinstance(given, Mapping):
        return [condition for key, value in given.items() for condition in _parse_entry(str(key), value, columns)]
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [_parse_text(text, columns) for text in texts]


def _parse_text(text: object, columns: Collection[str]) -> Condition:
    if not isinstance(text, str) or not _SIGN.search(text):
        raise NextlikeError(
            f"--where {quote_short(str(text))} is no condition. Write a column, one of {' '.join(OPERATORS)} and a "
            f"value, {_EXAMPLE}."
        )
    sign = _find_sign(text, columns)
    column = _require_column(text[: sign.start()], columns)
    value = as_texts([text[sign.end() :]])[0].as_py()
    condition = Condition(column, _SYNONYMS.get(sign[0], sign[0]), value)
    if value is None:
        raise condition.refusal(f"has no value. Write it {_EXAMPLE}.")
    return condition


def _find_sign(text: str, columns: Collection[str]) -> re.Match[str]:
    """The first sign, unless it is part of a column's name. Any later one belongs to the value."""
    for name in sorted(columns, key=len, reverse=True):
        written = re.match(rf"\s*{re.escape(name)}\s*", text, re.IGNORECASE)
        sign = written and _SIGN.match(text, written.end())
        if sign:
            return sign
    return next(_SIGN.finditer(text))


def _parse_entry(key: str, value: object, columns: Collection[str]) -> Iterator[Condition]:
    """`{"price": {"<=": 5}}` and `{"price<=": 5}` say the same."""
    name, operator = key, "="
    is_column = key.strip().casefold() in map(str.casefold, columns)
    if not is_column and _SIGN.search(key):
        sign = _find_sign(key, columns)
        if not key[sign.end() :].strip():
            name, operator = key[: sign.start()], sign[0]
    column = _require_column(name, columns)
    comparisons = value if isinstance(value, Mapping) and name == key else {operator: value}
    for written, operands in comparisons.items():
        if written not in _SIGNS or isinstance(operands, Mapping):
            raise NextlikeError(
                f"--where cannot compare {column} by {quote_short(str(written))}. "
                f"Give one of {' '.join(OPERATORS)} and "
                'a value, as in {"price": {"<=": 5}}.'
            )
        values = list(operands) if isinstance(operands, Iterable) and not isinstance(operands, str) else [operands]
        values = values or [None]
        for each, text in zip(values, as_texts(values).to_pylist(), strict=True):
            yield Condition(column, _SYNONYMS.get(written, written), text, isinstance(each, Number))


def _require_column(name: str, columns: Collection[str]) -> str:
    column = find_column(columns, name)
    # `find_column` overlooks punctuation, but in `genres~=Horror` the mark was meant as part of the sign.
    if column is not None and _STRAY_SIGN.search(name) and name.strip().casefold() != column.casefold():
        raise NextlikeError(
            f"--where has an unknown sign after {column}, in {quote_short(name)}. Use one of {' '.join(OPERATORS)}."
        )
    if column is None:
        cure = f"Choose from {format_list(columns, 40)}." if columns else "Fit with --item-features."
        raise NextlikeError(
            f"--where names {quote_short(name.strip())}, which is not a column of the model's items. {cure}"
        )
    return column
