"""Threads, random streams, notes, signals, the allocator and optional packages."""
