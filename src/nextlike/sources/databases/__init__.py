"""SQLite and PostgreSQL: a query or a table as a source, and a table as an output."""
