"""Read and check rules, from a TOML file or from a mapping of the same shape. docs/rules.md has the schema."""

import codecs
import json
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_list, quote_short
from nextlike.sources.paths import expand_path

# Checked rules by kind, as plain JSON. Each has a `label`, by which messages name it.
RuleSet: TypeAlias = dict[str, list[dict[str, Any]]]

MOST_BYTES = 2**20
MOST_RULES = 100
MOST_VARIETIES = 3  # each compares every listed item with the catalogue
MOST_IDS = 20_000
MOST_WHERE_LENGTH = 5_000
MOST_PLACES = 1_000
MOST_FACTOR = 1_000_000

KEYS: dict[str, tuple[str, ...]] = {
    "block": ("items", "where"),
    "keep": ("items", "where"),
    "boost": ("items", "where", "factor", "column"),
    "pin": ("items", "where", "rank"),
    "cap": ("items", "where", "column", "at_most"),
    "new": ("at_least",),
    "variety": ("at_most", "similarity", "column"),
}
# A rule must have at least one key of each group.
REQUIRED: dict[str, list[tuple[str, ...]]] = {
    "block": [("items", "where")],
    "keep": [("items", "where")],
    "boost": [("factor", "column"), ("items", "where", "column")],
    "pin": [("items", "where"), ("rank",)],
    "cap": [("column", "items", "where"), ("at_most",)],
    "new": [("at_least",)],
    "variety": [],
}
EXCLUSIVE = [("items", "where"), ("factor", "column")]


def _is_list_of(value: Any, *types: type) -> bool:
    return isinstance(value, list) and all(type(each) in types for each in value)


def _is_id(value: Any) -> bool:
    """A column of ids with a blank in it holds whole floats."""
    return type(value) in (str, int) or (type(value) is float and value.is_integer() and abs(value) < 2**53)


def _is_condition(value: Any) -> bool:
    return bool(value) and (isinstance(value, str | dict) or _is_list_of(value, str))


def _is_place(value: Any) -> bool:
    return type(value) is int and 1 <= value <= MOST_PLACES


def _is_factor(value: Any) -> bool:
    return type(value) in (int, float) and 1 / MOST_FACTOR <= value <= MOST_FACTOR


_PLACE = (_is_place, f"a whole number from 1 to {MOST_PLACES:,}")
VALUES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "name": (lambda value: isinstance(value, str), "text"),
    "items": (
        lambda value: isinstance(value, list) and all(map(_is_id, value)),
        'a list of ids, such as ["22423", 85123]',
    ),
    "where": (_is_condition, 'conditions, such as ["price<=5"]'),
    "column": (lambda value: isinstance(value, str), "the name of an item column"),
    "factor": (_is_factor, f"a number from {1 / MOST_FACTOR:f} to {MOST_FACTOR:,}"),
    "similarity": (lambda value: type(value) in (int, float) and 0.1 <= value <= 1, "a number from 0.1 to 1"),
    "rank": _PLACE,
    "at_most": _PLACE,
    "at_least": _PLACE,
}


class RuleText(NamedTuple):
    """Rules before they are parsed. Equal texts are equal rules, so it serves as a cache key."""

    content: bytes
    file: str | None = None  # None for a mapping, which is written as JSON


def read_rule_text(source: Any) -> RuleText:
    """The text of a path or of a mapping."""
    if isinstance(source, Mapping):
        try:
            return RuleText(json.dumps(source, default=_to_plain, ensure_ascii=False).encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise NextlikeError(f"The rules must hold only text, numbers, lists and mappings: {error}.") from None
    if not isinstance(source, str | os.PathLike):
        raise NextlikeError('rules must be the path of a TOML file, or a mapping such as {"block": [{"items": [1]}]}.')
    try:
        with expand_path(source).open("rb") as file:
            return RuleText(file.read(MOST_BYTES + 1), str(source))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise NextlikeError(f"Cannot read the rules in {source}: {cause}. Give the path of a TOML file.") from None


def parse_rules(text: RuleText) -> RuleSet:
    """Check all that can be checked without a model."""
    source = Path(text.file).name if text.file else "rules"
    if len(text.content) > MOST_BYTES:
        raise NextlikeError(f"{source} is over 1 MiB. Name items by `where`, or give long lists to --exclude.")
    try:
        document = json.loads(text.content) if text.file is None else tomllib.loads(_decode(text.content))
    except (ValueError, RecursionError) as error:
        raise NextlikeError(f"{source} is not valid TOML: {error}.") from None

    rules: RuleSet = {}
    for kind, given in document.items():
        if kind not in KEYS:
            raise NextlikeError(f"{source} has the unknown rule {quote_short(kind)}. Use {', '.join(KEYS)}.")
        tables = [given] if isinstance(given, dict) else given
        if not _is_list_of(tables, dict):
            example = f"[[{kind}]] above its keys" if text.file else f'"{kind}": [{{"{KEYS[kind][0]}": ...}}]'
            raise NextlikeError(f"{source}, {kind}: each rule is a table of keys. Write {example}.")
        if tables:
            rules[kind] = [_check_rule(kind, rule, f"{source}, {kind} {n}") for n, rule in enumerate(tables, 1)]
    _check_size(rules, source)
    return rules


def join_rules(first: RuleSet, second: RuleSet) -> RuleSet:
    """Both sets, with the rules of `first` first."""
    return {kind: first.get(kind, []) + second.get(kind, []) for kind in first | second}


def _decode(content: bytes) -> str:
    """TOML is UTF-8, but PowerShell's `>` writes UTF-16."""
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file in that encoding") from None


def _check_rule(kind: str, rule: dict[str, Any], label: str) -> dict[str, Any]:
    if isinstance(rule.get("name"), str):
        label = f"{label} ({quote_short(rule['name'])})"
    for key, value in rule.items():
        if key != "name" and key not in KEYS[kind]:
            raise NextlikeError(f"{label}: there is no key {quote_short(key)}. Use {format_list(KEYS[kind])}.")
        is_valid, expected = VALUES[key]
        if not is_valid(value):
            raise NextlikeError(f"{label}: {key} must be {expected}, not {quote_short(str(value))}.")
    for group in REQUIRED[kind]:
        if rule.keys().isdisjoint(group):
            raise NextlikeError(f"{label}: give {' or '.join(group)}.")
    for first, second in EXCLUSIVE:
        if first in rule and second in rule:
            raise NextlikeError(f"{label}: give {first} or {second}, not both. Write a rule for each.")
    plain = json.loads(json.dumps(rule, default=_to_plain))  # TOML has dates, and a model file has none
    return {**plain, "label": label}


def _check_size(rules: RuleSet, source: str) -> None:
    every_rule = [rule for of_kind in rules.values() for rule in of_kind]
    sizes = [
        ("rules", len(every_rule), MOST_RULES),
        ("variety rules", len(rules.get("variety", ())), MOST_VARIETIES),
        ("ids", sum(len(rule.get("items", ())) for rule in every_rule), MOST_IDS),
        ("characters of conditions", sum(len(str(rule.get("where", ""))) for rule in every_rule), MOST_WHERE_LENGTH),
    ]
    for what, size, most in sizes:
        if size > most:
            raise NextlikeError(f"{source} has {size:,} {what}. Give at most {most:,}.")


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return value.decode()
    return list(value) if isinstance(value, Iterable) else str(value)
