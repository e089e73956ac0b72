"""The store of what is posted to the server: events, items and removals, in SQLite or PostgreSQL."""
