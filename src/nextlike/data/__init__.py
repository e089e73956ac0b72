"""The event store, splits, statistics and batches. Everything here is in codes, never in ids."""
