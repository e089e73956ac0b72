"""Ids as the user wrote them, and the codes that stand for them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import mark_firsts
from nextlike.parsing.table import TEXT
from nextlike.parsing.values import matches, to_numpy, try_cast
from nextlike.sources.formats.spelling import as_text, from_pandas, objects_as_text

Ids: TypeAlias = Iterable[object] | pa.Array

WHOLE = r"^(0|-?[1-9][0-9]*)$"
# A whole number after a trip through floats. Three zeros would be a thousands group.
FLOATED = re.compile(r"^(0|-?[1-9][0-9]*)[.,]00?$")
MAX_DICT_LOOKUPS = 2_000  # up to this many look-ups go through a dict, which beats hashing the vocabulary anew


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Code 0 is `UNKNOWN` and has no id; code c is `texts[c - 1]`."""

    texts: pa.Array = field(default_factory=lambda: pa.array([], TEXT))
    integers: bool = False  # the ids came as integers, and go back as integers

    def __len__(self) -> int:
        return len(self.texts) + 1

    def codes(self, ids: Ids) -> Array:
        """Each id's code, or `UNKNOWN`. 1, "1" and 1.0 find each other, but not "01"."""
        if (
            isinstance(ids, pa.Array | pa.ChunkedArray | np.ndarray | pd.Series | pd.Index)
            and len(ids) > MAX_DICT_LOOKUPS
        ):
            return self._look_up_many(as_texts(ids))
        code_of = self._code_of
        if isinstance(ids, list):
            # The usual request, of known ids spelled as they are stored, needs no conversion.
            codes = [code_of.get(str(each), UNKNOWN) if type(each) in (int, str) else UNKNOWN for each in ids]
            if UNKNOWN not in codes:
                return np.array(codes, np.int32)
        texts = as_texts(ids).to_pylist()
        codes = [code_of.get(text) or code_of.get(FLOATED.sub(r"\1", text or ""), UNKNOWN) for text in texts]
        return np.array(codes, np.int32)

    def _look_up_many(self, texts: pa.Array) -> Array:
        encoded = pc.dictionary_encode(texts)
        keys, key_codes = self._keys
        as_written = pc.index_in(encoded.dictionary, keys)
        as_whole_number = pc.index_in(unfloated(encoded.dictionary), keys)
        distinct_codes = pc.take(key_codes, pc.coalesce(as_written, as_whole_number))
        return to_numpy(distinct_codes.take(encoded.indices).fill_null(UNKNOWN)).copy()

    def ids(self, codes: Iterable[int] | Array) -> Any:
        """A NumPy array of text or integers. A code with no id gives None, or `pd.NA` in a nullable integer array."""
        index = np.asarray(codes, np.int64)
        index = np.where((index > 0) & (index < len(self)), index, UNKNOWN)
        if self.integers and not index.all():
            return pd.arrays.IntegerArray(self._ids[index], index == UNKNOWN)
        return self._ids[index]

    @cached_property
    def _ids(self) -> Array:
        texts = pa.concat_arrays([pa.array(["0" if self.integers else None], TEXT), self.texts])
        return to_numpy(texts.cast(self._integer_type) if self.integers else texts)

    def extended(self, ids: Ids) -> Self:
        """Add the ids that have no code yet, in order of first appearance."""
        given = distinct_ids(as_texts(ids)).values
        new = given.filter(self.codes(given) == UNKNOWN)
        return self.with_texts(pa.concat_arrays([self.texts, new]))

    def with_texts(self, texts: pa.Array) -> Self:
        """A vocabulary of these ids. They go back as integers only if this one's do, and all of them can."""
        grown = replace(self, texts=texts)
        return replace(grown, integers=self.integers and grown._integer_type is not None)

    def encode(self, ids: Distinct) -> tuple[Self, Array]:
        """The vocabulary extended by a column's ids, and each row's code."""
        if not len(self.texts) and not _find_floated(ids.values).any():
            return self.with_texts(ids.values), (ids.index + 1).astype(np.int32)
        grown = self.extended(ids.values)
        return grown, ids.spread(grown.codes(ids.values), UNKNOWN)

    @cached_property
    def _integer_type(self) -> pa.DataType | None:
        candidates = (pa.int64(), pa.uint64()) if matches(self.texts, WHOLE).all() else ()
        return next((each for each in candidates if try_cast(self.texts, each) is not None), None)

    @cached_property
    def _keys(self) -> tuple[pa.Array, Array]:
        """Every spelling that finds an id, and its code. 7 finds a stored 7.0, unless another id is 7 as well."""
        codes = np.arange(1, len(self), dtype=np.int32)
        floated = _find_floated(self.texts)
        if not floated.any():
            return self.texts, codes
        plain = Distinct.of(unfloated(self.texts))
        alias = floated & (plain.spread(plain.counts) == 1)
        keys = pa.concat_arrays([self.texts, unfloated(self.texts.filter(alias))])
        return keys, np.append(codes, codes[alias])

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        keys, codes = self._keys
        return dict(zip(keys.to_pylist(), codes.tolist(), strict=True))


def distinct_ids(column: pa.Array) -> Distinct:
    """A column's ids. Where all are whole numbers, 14075 and 14075.0 are one, spelled as it first appears."""
    ids = Distinct.of(column)
    floated = _find_floated(ids.values)
    if not floated.any() or matches(ids.values.filter(~floated), r"^[0-9]+[.,][0-9]+$").any():
        return ids
    merged = Distinct.of(unfloated(ids.values)).index
    return Distinct(ids.values.filter(mark_firsts(merged)), ids.spread(merged))


def _find_floated(texts: pa.Array) -> Array:
    letters = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    has_marks = (letters == ord(".")).any() or (letters == ord(",")).any()  # far quicker to rule out than to match
    return matches(texts, FLOATED.pattern) if has_marks else np.zeros(len(texts), bool)


def as_texts(ids: Ids) -> pa.Array:
    """Ids of any type as text, spelled as they would be in a file."""
    if isinstance(ids, np.ndarray | pd.Series | pd.Index):
        ids = from_pandas(pd.Series(ids))
    return as_text(ids) if isinstance(ids, pa.Array | pa.ChunkedArray) else objects_as_text(ids)


def unfloated(texts: pa.Array) -> pa.Array:
    """Write 14075.0 as 14075."""
    return pc.replace_substring_regex(texts, FLOATED.pattern, r"\1")
