"""Tests of what a column holds, shared by the guesses of roles."""

from nextlike.ingest.labels.words import label_key, parse_yes_no
from nextlike.parsing.columns import is_mostly_distinct, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table

FEW_VALUES = 64  # a column with more distinct values is no label and no category


def holds_numbers(table: Table, name: str) -> bool:
    return is_numeric(sample_values(table.columns[name]).values)


def holds_yes_or_no(table: Table, name: str) -> bool:
    values = sample_values(table.columns[name]).values
    if not 0 < len(values) <= FEW_VALUES:
        return False
    return all(parse_yes_no(label_key(value)) is not None for value in values.to_pylist())


def holds_two_values(table: Table, name: str) -> bool:
    if len(sample_values(table.columns[name])) > FEW_VALUES:
        return False
    values = Distinct.of(table.columns[name]).values
    return len(values) <= FEW_VALUES and len({label_key(value) for value in values.to_pylist()}) == 2


def seldom_repeats(table: Table, name: str) -> bool:
    return is_mostly_distinct(Distinct.of(table.columns[name]))
