"""Threads, random streams, signals and optional packages."""
