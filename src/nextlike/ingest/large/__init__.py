"""Logs too large to hold as text: DuckDB sorts them into batches on disk, and their events are memory-mapped."""
