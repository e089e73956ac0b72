"""Write a seeded log of any size, in time order: python benchmarks/generated.py OUT EVENTS ITEMS [SEED]"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

SCHEMA = pa.schema([(name, pa.int64()) for name in ("user", "item", "rating", "time")])
EVENTS_PER_USER = 40
MEAN_VISIT = 6  # events
JUMP = 0.15  # the chance that an event is a popular item, and not a neighbour of the last one
ROUNDS = 400  # a user makes at most one visit in each
START = 1_600_000_000
SECONDS_PER_ROUND = 86_400


def write_log(path: str | Path, events: int, items: int, seed: int = 0) -> None:
    """Memory grows with the users, the items and one round's events."""
    with Path(path).open("wb") as file:
        file.write(",".join(SCHEMA.names).encode() + b"\n")
        with csv.CSVWriter(file, SCHEMA, write_options=csv.WriteOptions(include_header=False)) as writer:
            left = events
            for rows in _rounds(events, items, np.random.default_rng(seed)):
                writer.write_table(rows.slice(0, left))
                left -= len(rows)
                if left <= 0:
                    return


def _rounds(events: int, items: int, rng: np.random.Generator) -> Iterator[pa.Table]:
    """The items stand on a ring, the popular ones first. Each user walks it in short steps, with a few jumps."""
    users = max(events // EVENTS_PER_USER, 1)
    activity = np.cumsum(rng.lognormal(0, 0.9, users))
    user_effect = rng.normal(0, 0.5, users)
    item_effect = rng.normal(0, 0.6, items)
    item_id = rng.permutation(items) + 1

    def draw_popular(count: int) -> np.ndarray:
        return (items * rng.random(count) ** 2.5).astype(np.int64)

    last = draw_popular(users)  # each user's latest item
    start = START
    while True:
        draws = rng.random(events // (ROUNDS * MEAN_VISIT) + 1) * activity[-1]
        visitors = np.unique(np.searchsorted(activity, np.sort(draws)))
        lengths = rng.geometric(1 / MEAN_VISIT, len(visitors))
        user = np.repeat(visitors, lengths)
        count = len(user)
        ends = np.cumsum(lengths)
        opens = ends - lengths

        # A walk restarts at each jump, and at each visit. A visit with no jump starts from the user's latest item.
        steps = rng.geometric(0.4, count)
        origin = draw_popular(count)
        restarts = rng.random(count) < JUMP
        origin[opens] = np.where(restarts[opens], origin[opens], last[visitors])
        restarts[opens] = True
        restart = np.maximum.accumulate(np.where(restarts, np.arange(count), 0))
        walked = np.cumsum(steps)
        item = (origin[restart] + walked - (walked - steps)[restart]) % items
        last[visitors] = item[ends - 1]

        waited = np.cumsum(rng.integers(1, 120, count))
        time = start + waited + np.repeat(rng.integers(0, SECONDS_PER_ROUND, len(visitors)) - waited[opens], lengths)
        start = int(time.max()) + 1
        rating = np.clip(np.rint(3.5 + user_effect[user] + item_effect[item] + rng.normal(0, 0.7, count)), 1, 5)
        order = np.argsort(time, kind="stable")
        yield pa.table(
            [column[order] for column in (user + 1, item_id[item], rating.astype(np.int64), time)], SCHEMA.names
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("events", type=int)
    parser.add_argument("items", type=int)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    args = parser.parse_args()
    write_log(args.out, args.events, args.items, args.seed)
