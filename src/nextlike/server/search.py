"""Find items by words of their titles."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.ingest.vocabulary import as_texts


class TitleSearch:
    def __init__(self, catalogue: pd.DataFrame) -> None:
        self._catalogue = catalogue
        ids = as_texts(catalogue["item"])
        self._ids = _fold(ids)
        self._titles = self._ids
        if "title" in catalogue:
            self._titles = _fold(pc.coalesce(as_texts(catalogue["title"]), ids))

    def find(self, text: str, k: int) -> pd.DataFrame:
        """The item with this id, then those whose title holds every word, in the catalogue's order."""
        [wanted] = _fold(pa.array([text.strip()])).to_pylist()
        is_id = pc.equal(self._ids, wanted)
        matches = pc.invert(is_id)
        for word in set(wanted.split()):
            matches = pc.and_(matches, pc.match_substring(self._titles, word))
        rows = pa.concat_arrays([pc.indices_nonzero(is_id), pc.indices_nonzero(matches)])
        return self._catalogue.iloc[rows[:k].to_pylist()]


def _fold(texts: pa.Array) -> pa.Array:
    """Remove capitals and accents, so that amelie finds Amélie."""
    decomposed = pc.utf8_normalize(texts, "NFKD")
    without_accents = pc.replace_substring_regex(decomposed, r"\p{Mn}", "")
    return pc.utf8_lower(without_accents)
