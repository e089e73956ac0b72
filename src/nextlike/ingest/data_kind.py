"""The three kinds of data. `find_roles` decides which one a file is.

The values that differ between them are here. Each job whose steps differ picks its own class by the kind:
`labels/defaults.py` guesses likes, `logs/reader.py` makes events, `stored.py` merges and forgets them, and
`api/policies.py` fits, tests and updates.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class DataKind:
    name: str
    optional_features: bool  # whether a later file or a request may lack a feature column
    renamable_roles: tuple[str, ...]  # those that a later file may call by any of their usual names
    short_layouts: tuple[tuple[str, ...], ...]  # the roles that a later file with no header may be cut down to

    # The wording of the findings
    unit: str
    context_topic: str
    unused_column_option: str | None
    no_time_text: str
    no_time_options: str


# Users' events. Unusable rows are dropped, and the lines of one item in one basket are merged.
LOG = DataKind(
    name="log",
    optional_features=True,
    renamable_roles=("user", "item", "time", "label", "basket", "strength", "session"),
    short_layouts=(("user", "item"), ("item",)),
    unit="event",
    context_topic="context",
    unused_column_option="--context",
    no_time_text="no usable time ({reason}), and the order of the rows is not taken for history",
    no_time_options="--time-col, --file-order",
)

# A log with a yes/no label, for a model that reads no history. Every row is kept, and its other columns are features.
LOG_AS_ROWS = replace(LOG, name="log as rows")

# Separate examples, which make no histories and are not stored.
TABLE = DataKind(
    name="table",
    optional_features=False,
    renamable_roles=("user", "item"),
    short_layouts=(),
    unit="row",
    context_topic="features",
    unused_column_option=None,
    no_time_text="none ({reason})",
    no_time_options="--time-col",
)
