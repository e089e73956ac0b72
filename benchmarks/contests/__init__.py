"""The parts of versus.py. Each has a `run` that returns its tables."""
