"""The items and the vectors, as Parquet."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from torch import Tensor

from nextlike.data.histories import Histories
from nextlike.export.graphs import item_keys
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import NEXT
from nextlike.ranking.ranker import Ranker


def write_items(preprocessor: Preprocessor, ranker: Ranker, folder: Path) -> None:
    codes = np.arange(1, len(preprocessor.items))
    named, titles = {"code": codes, "id": preprocessor.items.ids(codes)}, preprocessor.titles(codes)
    parquet.write_table(pa.table(named | ({} if titles is None else {"title": titles})), folder / "items.parquet")
    if NEXT in ranker.model.learns:
        keys, bias = item_keys(ranker)
        vectors = {"vector": _lists(keys[1:]), "bias": bias[1:].numpy()}
    else:
        vectors = {"vector": _lists(ranker.vectors[1:])}
    parquet.write_table(pa.table(named | vectors), folder / "item_vectors.parquet")


def write_user_vectors(preprocessor: Preprocessor, histories: Histories, ranker: Ranker, path: Path) -> None:
    codes = np.arange(1, len(preprocessor.users))
    queries = ranker.rows(ranker.queries, histories, codes)
    parquet.write_table(pa.table({"id": preprocessor.users.ids(codes), "vector": _lists(queries)}), path)


def _lists(vectors: Tensor) -> Any:
    return pa.FixedSizeListArray.from_arrays(vectors.numpy().ravel(), vectors.shape[1])
