"""Every command through the library, the command line and HTTP, on a generated log and on one ten times as large.

python benchmarks/commands.py [COMMAND...] [--events N] [--routes library cli http]

Users, items and the inputs grow tenfold too. So a pass over the events should show a ratio near 10 and a question
about one user at most 10; lists for all users score 100 times the pairs. The library's times leave out imports and
loading the model, and the command line's hold both.
"""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
import pandas as pd
from harness import collected, markdown, some_or_all
from timings import routes
from timings.jobs import MODEL, Job, jobs, write_files

Rows = Iterator[dict[str, Any]]
ROUTES = ["library", "cli", "http"]
WARM_UP_EVENTS = 2_000


def over_http(chosen: dict[str, Job]) -> Rows:
    began = time.perf_counter()
    with routes.served(MODEL) as (url, pid), httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
        client.get("health").raise_for_status()
        yield {"command": "serve, until it answers", "ms": 1000 * (time.perf_counter() - began)}
        for name, job in chosen.items():
            yield {"command": name} | routes.http(job, client) | routes.peak_so_far(pid)


def timed(events: int, names: list[str], ways: list[str]) -> Rows:
    with TemporaryDirectory() as folder, chdir(folder):
        every = jobs(*write_files(events))
        fitting = routes.library(every["fit"])  # the other jobs need its model
        for name in names:
            if "library" in ways:
                figures = fitting if name == "fit" else routes.library(every[name])
                yield {"route": "library", "command": name} | figures
            if "cli" in ways and every[name].words:
                yield {"route": "cli", "command": name} | routes.command_line(every[name])
        if "http" in ways and (requests := {name: every[name] for name in names if every[name].request}):
            yield from ({"route": "http"} | row for row in over_http(requests))


def side_by_side(asked: Namespace) -> pd.DataFrame:
    list(timed(WARM_UP_EVENTS, asked.parts, ["library"]))  # so that no import is timed
    small, large = (
        collected(timed(events, asked.parts, asked.routes)).set_index(["route", "command"])
        for events in (asked.events, 10 * asked.events)
    )
    table = pd.concat([small.add_suffix(f", {asked.events:,}"), large.add_suffix(f", {10 * asked.events:,}")], axis=1)
    table = table[sorted(table, key=lambda column: column.startswith("peak"))]
    table.insert(2, "ratio", (large["ms"] / small["ms"]).map("{:.1f}".format))
    return table.reset_index().sort_values("route", key=lambda route: route.map(ROUTES.index), kind="stable")


if __name__ == "__main__":
    parser = some_or_all(__doc__, jobs("", [], ""))
    parser.add_argument("--events", type=int, default=100_000, help="in the smaller log")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    print(f"\n{markdown(side_by_side(parser.parse_args()))}")
