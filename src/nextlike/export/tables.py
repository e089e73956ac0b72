"""The items and the vectors, as Parquet."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.export.vectors import compute_item_vectors, compute_user_vectors
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ranking.ranker import Ranker


def write_items(preprocessor: Preprocessor, ranker: Ranker, folder: Path) -> None:
    codes = np.arange(1, len(preprocessor.items))
    ids = {"code": codes, "id": preprocessor.items.ids(codes)}
    titles = preprocessor.titles(codes)
    described = ids if titles is None else ids | {"title": titles}
    parquet.write_table(pa.table(described), folder / "items.parquet")

    items = compute_item_vectors(preprocessor, ranker)
    vectors = {"vector": _to_list_column(items.vectors)}
    if items.bias is not None:
        vectors["bias"] = items.bias
    parquet.write_table(pa.table(ids | vectors), folder / "item_vectors.parquet")


def write_user_vectors(preprocessor: Preprocessor, histories: Histories, ranker: Ranker, path: Path) -> None:
    users = compute_user_vectors(preprocessor, histories, ranker)
    parquet.write_table(pa.table({"id": users.ids, "vector": _to_list_column(users.vectors)}), path)


def _to_list_column(vectors: Array) -> Any:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
