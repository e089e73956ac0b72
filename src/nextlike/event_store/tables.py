"""The store's tables. Times are in microseconds."""

STORE_VERSION = 1

# Each follows CREATE, with the database's type of a column of positions for `key`.
TABLES = (
    "TABLE IF NOT EXISTS nextlike_store (id TEXT NOT NULL, version INTEGER, position BIGINT, last_stamp BIGINT)",
    """TABLE IF NOT EXISTS nextlike_events (
        position {key}, posted BIGINT, user_hash BIGINT NOT NULL, id TEXT, retry_key TEXT UNIQUE, user_id TEXT NOT NULL,
        item_id TEXT NOT NULL, time BIGINT, stamped INTEGER, rating TEXT, event TEXT, quantity TEXT, basket TEXT)""",
    "INDEX IF NOT EXISTS nextlike_events_by_user ON nextlike_events (user_hash, position)",
    """TABLE IF NOT EXISTS nextlike_removals (
        position {key}, user_hash BIGINT, reason TEXT, time BIGINT, account_hash BIGINT)""",
    "INDEX IF NOT EXISTS nextlike_removals_by_account ON nextlike_removals (account_hash)",
    "INDEX IF NOT EXISTS nextlike_removals_by_user ON nextlike_removals (user_hash)",
    # Of the events of deleted users, so that a late retry does not bring one back.
    "TABLE IF NOT EXISTS nextlike_deleted_keys (retry_key TEXT PRIMARY KEY, posted BIGINT)",
    # `cells` is a JSON object that has, for each column, the text, the position and the time of its latest change.
    "TABLE IF NOT EXISTS nextlike_items (item_id TEXT PRIMARY KEY, position BIGINT, cells TEXT)",
    "INDEX IF NOT EXISTS nextlike_items_by_position ON nextlike_items (position)",
    "TABLE IF NOT EXISTS nextlike_stock (item_id TEXT PRIMARY KEY, position BIGINT, in_stock INTEGER)",
    "INDEX IF NOT EXISTS nextlike_stock_by_position ON nextlike_stock (position)",
)
