"""Find items by words of their titles."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.ingest.vocabulary import as_texts


class TitleSearch:
    def __init__(self, catalogue: pd.DataFrame) -> None:
        self._catalogue = catalogue
        ids = as_texts(catalogue["item"])
        self._ids = _folded(ids)
        self._titles = _folded(pc.coalesce(as_texts(catalogue["title"]), ids)) if "title" in catalogue else self._ids

    def find(self, text: str, k: int) -> pd.DataFrame:
        """The item with this id, then those whose title holds every word, in the catalogue's order."""
        [wanted] = _folded(pa.array([text.strip()])).to_pylist()
        is_id = pc.equal(self._ids, wanted)
        fits = pc.invert(is_id)
        for word in set(wanted.split()):
            fits = pc.and_(fits, pc.match_substring(self._titles, word))
        rows = pa.concat_arrays([pc.indices_nonzero(is_id), pc.indices_nonzero(fits)])
        return self._catalogue.iloc[rows[:k].to_pylist()]


def _folded(texts: pa.Array) -> pa.Array:
    """Without capitals and accents, so that amelie finds Amélie."""
    return pc.utf8_lower(pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\p{Mn}", ""))
