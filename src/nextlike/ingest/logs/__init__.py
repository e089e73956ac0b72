"""A log's rows as events, and later rows merged with stored ones."""
