"""Find items by words of their titles."""

from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.ingest.vocabulary import as_texts

_PUNCTUATION = r"[\p{P}\p{Sk}]+"  # Sk has the accents that are typed for apostrophes
_LAST_BRACKETS = r"(\s*\([^()]*\))+\s*$"  # a year, or a title in another language


class TitleSearch:
    def __init__(self, catalogue: pd.DataFrame) -> None:
        self._catalogue = catalogue
        ids = as_texts(catalogue["item"])
        self._ids = _fold(ids)
        self._titles = self._ids
        if "title" in catalogue:
            self._titles = _fold(pc.coalesce(as_texts(catalogue["title"]), ids))
        self._spaced_titles = _replace_punctuation(self._titles, " ")
        self._joined_titles = _join_words(pc.replace_substring_regex(self._titles, _LAST_BRACKETS, ""))

    def find(self, text: str, k: int) -> pd.DataFrame:
        """The best k items. Those that match equally well keep the catalogue's order."""
        wanted = pc.utf8_trim_whitespace(_fold(pa.array([text])))
        if not wanted[0].as_py():
            return self._catalogue.head(k)
        rows: dict[int, None] = {}
        for match in (self._match_id, self._match_title, self._match_words, self._match_loosely, self._match_id_start):
            rows |= dict.fromkeys(match(wanted)[:k].to_pylist())
            if len(rows) >= k:
                break
        return self._catalogue.iloc[list(rows)[:k]]

    def _match_id(self, wanted: pa.Array) -> pa.Array:
        return pc.indices_nonzero(pc.equal(self._ids, wanted[0]))

    def _match_title(self, wanted: pa.Array) -> pa.Array:
        """So that `up` finds Up (2009) before Superman."""
        joined = _join_words(wanted)[0].as_py()
        return pc.indices_nonzero(pc.and_(pc.equal(self._joined_titles, joined), bool(joined)))

    def _match_words(self, wanted: pa.Array) -> pa.Array:
        return _match_all(self._titles, wanted[0].as_py().split(), pc.match_substring)

    def _match_loosely(self, wanted: pa.Array) -> pa.Array:
        """Each word starts a word of the title, and may run on over spaces and punctuation: spiderman, oceans."""
        patterns = []
        for word in _replace_punctuation(wanted, "")[0].as_py().split():
            letters = [rf"\x{{{ord(letter):x}}}" for letter in word]
            patterns.append(r"(^|\s)" + r"\s*".join(letters))
        return _match_all(self._spaced_titles, patterns, pc.match_substring_regex)

    def _match_id_start(self, wanted: pa.Array) -> pa.Array:
        return pc.indices_nonzero(pc.starts_with(self._ids, wanted[0].as_py()))


def _match_all(texts: pa.Array, patterns: list[str], match: Callable[[pa.Array, str], pa.Array]) -> pa.Array:
    """The rows that match every pattern, or none if there is no pattern. Each reads only the rows that are left."""
    rows = pc.indices_nonzero(pa.repeat(bool(patterns), len(texts)))
    for pattern in sorted(set(patterns), key=len, reverse=True):
        matches = match(texts, pattern)
        rows, texts = rows.filter(matches), texts.filter(matches)
    return rows


def _fold(texts: pa.Array) -> pa.Array:
    """Remove capitals and accents, so that amelie finds Amélie."""
    decomposed = pc.utf8_normalize(texts, "NFKD")
    without_accents = pc.replace_substring_regex(decomposed, r"\p{Mn}", "")
    return pc.utf8_lower(without_accents)


def _replace_punctuation(texts: pa.Array, replacement: str) -> pa.Array:
    spelled_out = pc.replace_substring(texts, " & ", " and ")
    return pc.replace_substring_regex(spelled_out, _PUNCTUATION, replacement)


def _join_words(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(_replace_punctuation(texts, ""), r"\s+", "")
