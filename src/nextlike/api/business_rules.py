"""From the model's stored rules and a request's own, in ids and conditions, to masks and re-ranking rules."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from nextlike.api.policies import get_policy
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.rule_files import RuleSet, RuleText, join_rules, parse_rules, read_rule_text
from nextlike.parsing.findings import format_count, format_list, quote_short
from nextlike.ranking.rules.boost import Boost
from nextlike.ranking.rules.layout import Cap, Layout, Pin, Variety
from nextlike.sources.console import note

T = TypeVar("T")

MOST_CACHED = 16  # rule sets, for each model
NEAR_DUPLICATES = 2  # the defaults of `variety`
SIMILARITY = 0.25
LOWEST_FACTOR = 1e-9  # for a column's values of 0 or less


class BusinessRules(NamedTuple):
    """None where no rule of that kind is given."""

    allowed: Array | None = None  # bool [items], by `block` and `keep`
    pinned: Array | None = None  # bool [items]
    boost: Boost | None = None
    layout: Layout | None = None
    notes: tuple[str, ...] = ()


NO_RULES = BusinessRules()
_cache: WeakKeyDictionary[Preprocessor, dict[RuleText | None, BusinessRules]] = WeakKeyDictionary()


def resolve_rules(preprocessor: Preprocessor, source: Any = None) -> BusinessRules:
    """The stored rules and those of `source`, which is a path, a mapping or None. Only the latter get notes."""
    if source is None and not preprocessor.rules:
        return NO_RULES
    text = None if source is None else read_rule_text(source)
    cached = _cache.setdefault(preprocessor, {})
    resolved = cached.get(text)
    if resolved is None:
        resolved = _Resolver(preprocessor, {} if text is None else parse_rules(text)).resolve()
        if len(cached) >= MOST_CACHED:
            cached.clear()
        cached[text] = resolved
    note(resolved.notes)
    return resolved


def store_rules(preprocessor: Preprocessor, source: Any) -> Preprocessor:
    """The preprocessor with the rules of a path or a mapping added to its own, once they are found to suit it."""
    if source is None:
        return preprocessor
    get_policy(preprocessor).require_log("follow rules")
    rules = parse_rules(read_rule_text(source))
    note(_Resolver(preprocessor, rules).resolve().notes)
    return replace(preprocessor, rules=join_rules(preprocessor.rules, rules))


class _Resolver:
    def __init__(self, preprocessor: Preprocessor, added: RuleSet) -> None:
        self._preprocessor = preprocessor
        self._catalogue = preprocessor.catalogue
        self._items = len(preprocessor.items)
        self._rules = join_rules(preprocessor.rules, added)
        self._added = added
        self._notes: list[str] = []

    def resolve(self) -> BusinessRules:
        masks = self._map("keep", self._select) + [~blocked for blocked in self._map("block", self._select)]
        allowed = np.logical_and.reduce(masks) if masks else None
        if allowed is not None and not allowed[UNKNOWN + 1 :].any() and self._added.keys() & {"block", "keep"}:
            self._notes.append("block and keep leave no item, so every list is empty")
        boosts = self._map("boost", self._compute_log_factors)
        layout = Layout(
            pins=tuple(self._map("pin", partial(self._make_pin, allowed))),
            caps=tuple(self._map("cap", self._make_cap)),
            new_items=max(self._map("new", lambda rule: rule["at_least"]), default=0),
            varieties=tuple(self._map("variety", self._make_variety)),
        )
        pinned = None
        if layout.pins:
            pinned = np.bincount(np.concatenate([pin.items for pin in layout.pins]), minlength=self._items) > 0
        return BusinessRules(
            allowed=allowed,
            pinned=pinned,
            boost=Boost(np.stack(boosts).sum(axis=0).astype(np.float32)) if boosts else None,
            layout=layout if layout.pins or layout.caps or layout.new_items or layout.varieties else None,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _map(self, kind: str, resolve: Callable[[dict[str, Any]], T]) -> list[T]:
        """Resolve each rule of a kind, and name it in any refusal."""
        results = []
        for rule in self._rules.get(kind, []):
            try:
                results.append(resolve(rule))
            except NextlikeError as error:
                raise NextlikeError(f"{rule['label']}: {str(error).removeprefix('--')}") from None
        return results

    def _note(self, rule: dict[str, Any], text: str) -> None:
        if any(rule in of_kind for of_kind in self._added.values()):
            self._notes.append(f"{rule['label']}: {text}")

    def _select(self, rule: dict[str, Any]) -> Array:
        """A mask of the items that a rule names. With neither `items` nor `where`, it names all."""
        if "where" in rule:
            notes: list[str] = []
            selected = self._preprocessor.where(rule["where"], notes)
            for text in notes:
                self._note(rule, text)
            return selected
        if "items" not in rule:
            return np.ones(self._items, bool)
        ids = [str(each) for each in rule["items"]]
        codes = self._preprocessor.items.codes(ids)
        unknown = [quote_short(each) for each, code in zip(ids, codes, strict=True) if code == UNKNOWN]
        if unknown:
            self._note(rule, f"{format_count(len(unknown), 'unknown item')} ignored: {format_list(unknown, 3)}")
        return np.bincount(codes[codes != UNKNOWN], minlength=self._items) > 0

    def _compute_log_factors(self, rule: dict[str, Any]) -> Array:
        if "factor" in rule:
            return self._select(rule) * np.log(rule["factor"])
        values = self._preprocessor.read_item_numbers(rule["column"])
        values = np.where(np.isfinite(values), values, np.median(values[np.isfinite(values)]))
        return self._select(rule) * np.log(values.clip(min=LOWEST_FACTOR))

    def _make_pin(self, allowed: Array | None, rule: dict[str, Any]) -> Pin:
        items = np.flatnonzero(self._select(rule))
        if allowed is not None and len(items) and not allowed[items].any():
            self._note(rule, "nothing is pinned, since block or keep rules its items out")
        elif len(items) and np.isin(items, self._catalogue.charge_codes).all():
            self._note(rule, "nothing is pinned, since charges are never listed. For goods, fit with --not-charge")
        return Pin(rule["rank"], items)

    def _make_cap(self, rule: dict[str, Any]) -> Cap:
        item, group = np.arange(self._items), np.zeros(self._items, np.int64)
        if "column" in rule:
            item, group = self._catalogue.list_values(rule["column"])
        is_capped = self._select(rule)[item]
        entries = (np.ones(is_capped.sum(), bool), (item[is_capped], group[is_capped]))
        by_item = sparse.csr_array(entries, shape=(self._items, group.max(initial=0) + 1))
        return Cap(rule["at_most"], by_item, by_item.tocsc())

    def _make_variety(self, rule: dict[str, Any]) -> Variety:
        wording = self._catalogue.get_wording(rule.get("column"))
        find_alike = partial(wording.find_alike, similarity=rule.get("similarity", SIMILARITY))
        return Variety(rule.get("at_most", NEAR_DUPLICATES), find_alike)
