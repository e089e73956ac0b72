"""The one reader from rows to events, for training logs, later files and a request's history."""

from nextlike.data.fields import Array
from nextlike.ingest.data_kind import LOG, LOG_AS_ROWS, TABLE, DataKind
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.logs.batches import RowBatch
from nextlike.ingest.logs.log_reader import LogReader
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.logs.row_readers import RowReader, TableReader
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary

_READERS: dict[DataKind, type[LogReader]] = {LOG: LogReader, LOG_AS_ROWS: RowReader, TABLE: TableReader}


def read_batch(
    batch: RowBatch,
    schema: Schema,
    time: Array | None,
    *,
    users: Vocabulary | None = None,
    items: Vocabulary | None = None,
    forgotten: ForgottenUsers | None = None,
    funnels: bool = True,
) -> ParsedBatch:
    """Turn rows into sorted events. There may be none.

    Args:
        batch: Whole histories. Only the item column must be there: a later file may lack any other.
        schema: The columns' roles, the like rule and the feature encoders.
        time: Each row's time, or None if the rows have no order.
        users: The ids that already have codes. The result's vocabulary extends it.
        items: The same for items.
        forgotten: The users whose old rows are dropped.
        funnels: False leaves the funnels to be joined later, with stored events.
    """
    reader = _READERS[schema.roles.kind](batch, schema, time)
    if forgotten:
        reader.drop_forgotten(forgotten)
    parsed = reader.read(users or Vocabulary(), items or Vocabulary(), funnels=funnels)
    return parsed.encode_features(schema)
