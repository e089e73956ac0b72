"""The cost of reading one log in several layouts.

python benchmarks/layouts.py [--orders N]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from harness import show, time_process

LINES = """
create table lines as
select order_id, hash(order_id) % 50000 as user_id, 1700000000 + 20 * order_id as timestamp,
       hash(order_id, line) % 5000 as item_id, 1 + line % 2 as quantity
from range({orders}) orders(order_id), range(7) lines(line) where line <= order_id % 7
"""
ORDERS = "select order_id, user_id, timestamp, {items} as items from lines group by all order by order_id"
RECORDS = "list({'item_id': item_id, 'quantity': quantity})"
LAYOUTS = {
    "rows.csv": "select * from lines order by order_id",
    "cells.csv": ORDERS.format(items="string_agg(item_id, '|')"),
    "lists.parquet": ORDERS.format(items="list(item_id)"),
    "objects.parquet": ORDERS.format(items=RECORDS),
    "objects.jsonl": ORDERS.format(items=RECORDS),
}
READ = """
import sys, time
from nextlike.ingest.dataset import read_dataset
from nextlike.ingest.options import ReadOptions
events = len(read_dataset(sys.argv[1], ReadOptions()).events)
open(sys.argv[2], "w").write(f"{events} {time.process_time()}")
"""


def measure(orders: int) -> Iterator[dict[str, object]]:
    with TemporaryDirectory() as folder, duckdb.connect() as database:
        database.execute(LINES.format(orders=orders))
        result = Path(folder, "result")
        for name, query in LAYOUTS.items():
            path = Path(folder, name)
            database.execute(f"copy ({query}) to '{path}'")
            seconds, megabytes = time_process(sys.executable, "-c", READ, path, result)
            events, cpu_seconds = map(float, result.read_text().split())
            yield {"layout": name, "events": events, "seconds": seconds, "CPU seconds": cpu_seconds, "MB": megabytes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=750_000, help="each has four lines on average")
    show("Reading", measure(parser.parse_args().orders), by="layout")
