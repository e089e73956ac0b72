"""How titles and descriptions become weighted tokens: hashed words, or a sentence model's vector."""

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.features.coders import (
    FIRST,
    MIN_ROWS,
    Coder,
    Slots,
    distinct_entries,
    fill_slots,
    find_sorted,
    fold_text,
)
from nextlike.ingest.features.vectors import PCA_SAMPLE, ProjectionCoder, fit_axes

WORD_SLOTS = 20
MAX_WORD_TOKENS = 32_768
UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}]"  # each character counts as a word
# Model files hold the vectors of these, so they must never change.
PROBES = (
    "A quiet love story set in Paris (1995)",
    "Stainless steel water bottle, 750 ml, blue",
    "The delivery was late and nobody answered my calls!",
    "Größe M, algodón, 日本製",
)
PROBE_TOLERANCE = 0.02  # between unit vectors. bfloat16 moves MiniLM's by 0.012, and one step of fine-tuning by 0.09


@dataclass(frozen=True, eq=False)
class WordCoder(Coder):
    """A token for each word, weighted by its inverse document frequency."""

    kind = "text"
    longest: int
    hashes: Array  # sorted, of the words that are not rare; keeping them stops a rare word from posing as one
    idf: Array

    @classmethod
    def fit(cls, values: pa.Array, counts: Array) -> Self:
        owner, hashes = _hash_words(values)
        hashes, word = np.unique(hashes, return_inverse=True)
        rows = np.bincount(word, counts[owner])
        common = rows >= MIN_ROWS
        lengths = np.bincount(owner[common[word]], minlength=len(values))
        needed = np.quantile(lengths[lengths > 0], 0.99, method="higher") if common.any() else 1
        idf = np.log1p(counts.sum() / rows[common]).astype(np.float32)
        return cls(min(int(needed), WORD_SLOTS), hashes[common], idf)

    @property
    def slots(self) -> int:
        return self.longest

    @property
    def tokens(self) -> int:
        return FIRST + min(len(self.hashes), MAX_WORD_TOKENS)

    def encode(self, values: pa.Array) -> Slots:
        owner, hashes = _hash_words(values)
        word, known = find_sorted(self.hashes, hashes)
        owner, word = owner[known], word[known]
        idf = self.idf[word]
        # A long text keeps its words of middling frequency: common ones say little, and rare ones are barely trained.
        priority = np.abs(idf - self.idf.max() * 0.6)
        return fill_slots(owner, FIRST + word % MAX_WORD_TOKENS, idf, priority, (len(values), self.slots))


@dataclass(frozen=True, eq=False)
class SentenceCoder(ProjectionCoder):
    """A sentence model's vector, reduced by PCA."""

    kind = "text vector"
    model: str
    fingerprint: Array | None = None  # the vectors of `PROBES`; format 1 has none

    @classmethod
    def fit(cls, values: pa.Array, model: str) -> Self:
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        _load_sentence_model.cache_clear()  # its weights may have changed since this process loaded it
        step = math.ceil(len(values) / PCA_SAMPLE)
        vectors = _embed_sentences(model, values.sort()[::step])
        mean, axes = fit_axes(vectors)
        return cls(mean=mean, axes=axes, model=model, fingerprint=_load_sentence_model(model).fingerprint)

    def project(self, values: pa.Array) -> Array:
        self._check_model()
        return (_embed_sentences(self.model, values) - self.mean) @ self.axes

    def _check_model(self) -> None:
        if not self._has_same_model():
            _load_sentence_model.cache_clear()  # a server may still hold the weights of the model file before this one
        if not self._has_same_model():
            raise NextlikeError(
                f"The text model {self.model!r} has changed since this model was fitted, so it would read text "
                "wrongly. Put the earlier version back under that name, or fit the model again."
            )

    def _has_same_model(self) -> bool:
        found = _load_sentence_model(self.model).fingerprint
        if found.shape[1] != len(self.mean):
            return False
        if self.fingerprint is None:
            return True
        return bool(np.linalg.norm(found - self.fingerprint, axis=1).max() <= PROBE_TOLERANCE)


class _SentenceModel:
    """A loaded sentence-transformers model, and the vectors by which it is known again."""

    def __init__(self, transformer: Any) -> None:
        self._transformer = transformer
        self.fingerprint = self.encode(list(PROBES)).astype(np.float32)

    def encode(self, texts: list[str]) -> Array:
        return self._transformer.encode(texts, normalize_embeddings=True, show_progress_bar=False)


def _hash_words(values: pa.Array) -> tuple[Array, Array]:
    """For each distinct word of each text: the text's index, and a hash that is the same in every process."""
    # Drop accents, apostrophes and HTML tags, and give a year in brackets a word for its decade.
    text = pc.replace_substring_regex(fold_text(values), r"[\x{300}-\x{36f}'\x{2019}]|</?[a-z][^<>]*>", "")
    text = pc.replace_substring_regex(text, r"[(\[]((?:18|19|20)\d)(\d)[)\]]", r" \1\2 \10s ")
    text = pc.replace_substring_regex(text, UNSPACED_SCRIPTS, r" \0 ")
    lists = pc.ascii_split_whitespace(pc.replace_substring_regex(text, r"[^\pL\pN\pM ]+", " "))
    words, owner, codes = distinct_entries(lists, lists.flatten())
    hashes = np.fromiter(map(zlib.crc32, words.cast(pa.large_binary()).to_pylist()), np.int64)
    return owner, hashes[codes]


def _embed_sentences(model: str, values: pa.Array) -> Array:
    return _load_sentence_model(model).encode(values.to_pylist())


@lru_cache(maxsize=1)
def _load_sentence_model(name: str) -> _SentenceModel:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise NextlikeError(
            f"The text model {name!r} needs sentence-transformers. Install it with: pip install 'nextlike[text]'"
        ) from None
    try:
        transformer = SentenceTransformer(name, device="cpu")  # it would take any GPU, even one that cannot run
    except (OSError, ValueError) as error:
        raise NextlikeError(
            f"The text model {name!r} could not be loaded. Give the name of a sentence-transformers model, "
            f"or a folder that holds one. ({error})"
        ) from None
    return _SentenceModel(transformer)
