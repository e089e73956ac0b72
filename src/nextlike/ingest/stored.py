"""A model's stored data, as merging and forgetting see it: a log's events, or the hashes of a table's rows."""

from nextlike.ingest.data_kind import LOG, LOG_AS_ROWS, TABLE, DataKind
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.stored_log import StoredLog
from nextlike.ingest.stored_table import StoredTable

Stored = StoredLog | StoredTable

_CLASSES: dict[DataKind, type[Stored]] = {LOG: StoredLog, LOG_AS_ROWS: StoredLog, TABLE: StoredTable}


def view_stored(dataset: Dataset) -> Stored:
    return _CLASSES[dataset.preprocessor.kind](dataset)
