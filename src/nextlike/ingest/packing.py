"""Text and nested state as the flat numeric arrays that a model file holds."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.table import TEXT

Arrays = dict[str, Array]


def pack_texts(name: str, texts: pa.Array) -> Arrays:
    """UTF-8 bytes end to end, and where each text starts. A missing text is an empty one."""
    texts = texts.cast(TEXT).fill_null("")
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return {
        f"{name}.bytes": np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]].copy(),
        f"{name}.offsets": starts - starts[0],
    }


def unpack_texts(name: str, arrays: Mapping[str, Array]) -> pa.Array:
    """The inverse of `pack_texts`."""
    offsets = np.ascontiguousarray(arrays[f"{name}.offsets"])
    data = np.ascontiguousarray(arrays[f"{name}.bytes"])
    texts = pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    texts.validate(full=True)  # damaged offsets would otherwise read outside the buffer
    return pc.if_else(pc.equal(texts, ""), None, texts)


def nested(name: str, arrays: Mapping[str, Array]) -> Arrays:
    """Prefix the keys with `name` and a dot."""
    return {f"{name}.{key}": array for key, array in arrays.items()}


def unnested(name: str, arrays: Mapping[str, Array]) -> Arrays:
    """The arrays that `nested` put under `name`, without the prefix."""
    return {key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")}
