"""Which items are near-duplicates, by the words of their titles or of another text."""

import re

import numpy as np
import pyarrow as pa
from scipy import sparse

from nextlike.data.fields import Array

MOST_CACHED_ITEMS = 4_096
_WORD = re.compile(r"[^\W\d_]{2,}")  # without numbers, since a year or a size makes nothing alike
_ROUNDING = 1e-6  # so that equal texts reach a similarity of 1


class Wording:
    """Each item's words, weighted by their rarity (TF-IDF), as a vector of length 1."""

    def __init__(self, texts: pa.Array) -> None:
        codes: dict[str, int] = {}
        items, words = [], []
        for item, text in enumerate(texts.to_pylist()):
            for word in dict.fromkeys(_WORD.findall((text or "").casefold())):
                items.append(item)
                words.append(codes.setdefault(word, len(codes)))
        rows, columns = np.array(items, np.int64), np.array(words, np.int64)
        weights = np.log1p(len(texts) / np.bincount(columns))[columns]
        lengths = np.sqrt(np.bincount(rows, weights**2))
        self._by_item = sparse.csr_array((weights / lengths[rows], (rows, columns)), shape=(len(texts), len(codes)))
        self._by_word = self._by_item.tocsc()
        self._found: dict[tuple[int, float], Array] = {}  # a model with an `lru_cache` could not be pickled

    def find_alike(self, item: int, similarity: float) -> Array:
        """The items whose cosine with this one is at least `similarity`."""
        alike = self._found.get((item, similarity))
        if alike is None:
            if len(self._found) >= MOST_CACHED_ITEMS:
                self._found.clear()
            alike = self._compute_alike(item, similarity)
            self._found[item, similarity] = alike
        return alike

    def _compute_alike(self, item: int, similarity: float) -> Array:
        by_item, by_word = self._by_item, self._by_word
        cosines = np.zeros(by_item.shape[0])
        if item < len(cosines):  # an item that came later has no text
            for entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
                word = by_item.indices[entry]
                others = slice(by_word.indptr[word], by_word.indptr[word + 1])
                cosines[by_word.indices[others]] += by_item.data[entry] * by_word.data[others]
        return np.flatnonzero(cosines >= similarity * (1 - _ROUNDING))
