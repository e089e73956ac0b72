"""Choose the policy for a kind of data. A policy says how a model of that data is fitted, tested and updated."""

from nextlike.api.log_policy import LogPolicy
from nextlike.api.table_policy import TablePolicy
from nextlike.ingest.data_kind import LOG, LOG_AS_ROWS, TABLE, DataKind
from nextlike.ingest.preprocessor import Preprocessor

Policy = LogPolicy | TablePolicy

_POLICIES: dict[DataKind, Policy] = {LOG: LogPolicy(), LOG_AS_ROWS: LogPolicy(splits_rows=True), TABLE: TablePolicy()}


def get_policy(preprocessor: Preprocessor) -> Policy:
    return _POLICIES[preprocessor.kind]
