"""How long the guess of the columns' roles takes on large logs of several layouts.

python benchmarks/guessing.py [--rows N]
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from harness import show

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command, ReadOptions
from nextlike.ingest.roles.guess import find_roles
from nextlike.sources.reading import read_pieces


def make_logs(rows: int) -> Iterator[tuple[str, pa.Table]]:
    rng = np.random.default_rng(0)
    order = np.arange(rows, dtype=np.int32) // 3
    user = rng.integers(rows // 20, size=rows, dtype=np.int32)[order]
    item = rng.integers(50_000, size=rows, dtype=np.int32)
    epoch = 1_600_000_000 + order * 10
    small = rng.integers(1, 6, size=rows, dtype=np.int8)
    yield "ratings", pa.table({"user_id": user, "item_id": item, "rating": small, "timestamp": epoch})
    sales = {"Name": order, "customer_id": order, "customer_unique_id": user, "sku": item, "quantity": small}
    yield "order lines", pa.table(sales | {"price": item % 90, "created_at": epoch, "approved_at": epoch + 600})
    yield "event codes", pa.table({"user_id": user, "item_id": item, "event_type": small, "timestamp": epoch})
    yield "unknown names, refused", pa.table({"a": user, "b": item, "c": small, "t": epoch})


def measure(rows: int) -> Iterator[dict[str, object]]:
    """As `fit` does, guess from the log's first piece."""
    for name, log in make_logs(rows):
        piece = next(read_pieces(log))
        started, cpu_started = time.perf_counter(), time.process_time()
        with suppress(NextlikeError):
            find_roles(piece, Command(log, ReadOptions()), [], tabular=False, is_first_piece=True)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        yield {"log": name, "rows in the first piece": len(piece), "seconds": seconds, "CPU seconds": cpu_seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    show("Guessing the roles", measure(parser.parse_args().rows), "log")
