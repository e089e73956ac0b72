"""A column of the catalogue, parsed once, and the items that meet a condition on it."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.conditions import Condition
from nextlike.ingest.catalogue.scales import NumberScale, Scale, read_scale
from nextlike.ingest.features.coders import Coder
from nextlike.ingest.features.guess import is_code
from nextlike.parsing.cell_errors import BadCell
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.findings import format_count, format_list, quote_short
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.values import matches

MAX_CACHED_SEARCHES = 64
MAX_SEPARATE_SEARCHES = 8
_STARTS_WITH_SIGN = r"^(?:[<>=≠≤≥]|!=)"


class FilterColumn:
    """All work is done on the distinct cells, and kept for later requests."""

    def __init__(self, name: str, cells: pa.Array, coder: Coder | None) -> None:
        self._name = name
        self._coder = coder
        self._cells, self._index = factorize(cells)
        self._searches: dict[tuple[str, ...], Array] = {}

    def find_equal(self, conditions: list[Condition], notes: list[str]) -> Array:
        """Which items have any of the conditions' values as their cell, or in their list."""
        given = [condition for condition in conditions if condition.value is not None]
        # A few values get a search each, so that a mistyped one gets a note. Many share one pass over the text.
        batches = [[condition] for condition in given] if len(given) <= MAX_SEPARATE_SEARCHES else [given]
        found = np.zeros(len(self._cells), bool)
        for batch in batches:
            found_now = self._search(tuple(condition.value or "" for condition in batch))
            for condition in batch:
                if re.search(r"\d", condition.value or ""):
                    found_now = found_now | self._find_same_amount(condition)
            if not found_now.any():
                notes.append(self._explain_no_match(batch[0]))
            found |= found_now
        return spread(found, self._index, False)

    def compare(self, condition: Condition, notes: list[str]) -> Array:
        """Which items meet `<`, `<=`, `>` or `>=`. A list does if any entry does, and a missing cell never does."""
        if condition.value is None:
            raise condition.refusal("has no value. Give a number or a date.")
        scale = self._require_scale(condition)
        try:
            low, high = scale.read_range(condition)
        except BadCell as bad:
            raise condition.refusal(f"cannot be compared: {bad}") from None
        if isinstance(scale, NumberScale) and scale.words:
            left_out = f"{format_count(len(scale.words), 'value')} of {self._name} left out for being no number"
            notes.append(f"{left_out}, such as {quote_short(scale.words[0])}")
        compare, bound = {
            "<": (np.less, low),
            "<=": (np.less_equal, high),
            ">": (np.greater, high),
            ">=": (np.greater_equal, low),
        }[condition.operator]
        found = self._cells_of(scale, compare(scale.points, bound))
        return spread(found, self._index, False)

    def read_numbers(self) -> Array:
        """Each item's number, or NaN. A list gives its greatest."""
        scale = self._scale
        if not isinstance(scale, NumberScale) or not np.isfinite(scale.points).any():
            raise NextlikeError(f"{self._name} holds no numbers. Name a column that does.")
        numbers = np.full(len(self._cells), np.nan)
        np.fmax.at(numbers, scale.cell, scale.points)
        return spread(numbers, self._index, np.nan)

    def _explain_no_match(self, condition: Condition) -> str:
        """A note; or a refusal, if the value starts with a sign that was meant as the comparison."""
        value = condition.value or ""
        if re.match(_STARTS_WITH_SIGN, value) and not self._has_signs:
            raise condition.refusal(
                f"looks for the text {quote_short(value)}, and no cell starts with a sign. To compare, write the sign "
                """alone, as in 'price>=5' or {"price": {">=": 5}}."""
            )
        return f"no item has {quote_short(value)} in {self._name}"

    def _search(self, values: tuple[str, ...]) -> Array:
        """Which distinct cells hold any of these texts, whole or as an entry of a list."""
        found = self._searches.get(values)
        if found is None:
            unquoted = [re.sub(r"""^(['"])(.+)\1$""", r"\2", value) for value in values]
            either = "|".join(map(_make_pattern, sorted({*values, *unquoted})))
            in_list = rf"(?i)(^|[|;,\[{{])\s*['\"]?({either})['\"]?\s*($|[|;,\]}}])"
            found = matches(self._cells, f"^({either})$" if self._is_numeric else in_list)
            if len(self._searches) >= MAX_CACHED_SEARCHES:
                self._searches.clear()
            self._searches[values] = found
        return found

    def _find_same_amount(self, condition: Condition) -> Array:
        """Which distinct cells hold the same number or date, however it is spelled."""
        scale = self._scale
        nothing = np.zeros(len(self._cells), bool)
        if not isinstance(scale, Scale) or (isinstance(scale, NumberScale) and self._holds_codes):
            return nothing
        try:
            low, high = scale.read_range(condition)
        except BadCell:
            return nothing
        return self._cells_of(scale, (scale.points >= low) & (scale.points <= high))

    def _require_scale(self, condition: Condition) -> Scale:
        if isinstance(self._scale, Scale):
            return self._scale
        if isinstance(self._scale, BadCell):
            raise condition.refusal(
                f"cannot be compared: {self._name} holds {quote_short(self._scale.value)}, which is no clear number or "
                "date. In the item features, write numbers as 1234.5 and dates as 2024-01-31."
            )
        examples = format_list(map(quote_short, self._cells[:3].to_pylist()))
        holds = f"holds words, such as {examples}" if examples else "is empty"
        literal = f"{self._name}={condition.operator}{condition.value}"
        cure = f"For that very text, write {quote_short(literal)}." if self._has_signs else "Use = or !=."
        raise condition.refusal(f"needs numbers or dates, and {self._name} {holds}. {cure}")

    def _cells_of(self, scale: Scale, chosen_points: Array) -> Array:
        found = np.zeros(len(self._cells), bool)
        found[scale.cell[chosen_points]] = True
        return found

    @cached_property
    def _scale(self) -> Scale | BadCell | None:
        """A failure is kept as well, so that a refused request does not parse the column again."""
        try:
            return read_scale(self._name, self._cells, self._coder)
        except BadCell as bad:
            return bad

    @cached_property
    def _is_numeric(self) -> bool:
        return is_numeric(self._cells)

    @cached_property
    def _holds_codes(self) -> bool:
        """Among codes, 007 is not 7."""
        return is_code(self._name, self._cells) or bool(matches(self._cells, r"^0\d+$").any())

    @cached_property
    def _has_signs(self) -> bool:
        return bool(matches(self._cells, r"(?:^|[|;,\[{])[\s'\"]*[<>=≠≤≥]").any())


def _make_pattern(value: str) -> str:
    """An RE2 pattern for the value. 1995 also finds 1995.0, and the other way round."""
    whole = re.fullmatch(r"(-?\d+)(\.0+)?", value)
    if whole:
        return rf"{whole[1]}(\.0+)?"
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", value)
