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
from harness import collect_runs, make_parser_of_optional_parts, to_markdown
from timings import routes
from timings.jobs import MODEL, Job, make_jobs, write_files

Rows = Iterator[dict[str, Any]]
ROUTES = ["library", "cli", "http"]
WARM_UP_EVENTS = 2_000


def time_over_http(chosen: dict[str, Job]) -> Rows:
    began = time.perf_counter()
    with routes.serve(MODEL) as (url, pid), httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
        client.get("health").raise_for_status()
        yield {"command": "serve, until it answers", "ms": 1000 * (time.perf_counter() - began)}
        for name, job in chosen.items():
            yield {"command": name} | routes.time_request(job, client) | routes.read_peak_memory(pid)


def time_commands(events: int, names: list[str], chosen_routes: list[str]) -> Rows:
    """Time the named commands on a generated log of this many events."""
    with TemporaryDirectory() as folder, chdir(folder):
        all_jobs = make_jobs(*write_files(events))
        fit_timing = routes.time_library(all_jobs["fit"])  # the other jobs need its model
        for name in names:
            job = all_jobs[name]
            if "library" in chosen_routes:
                timing = fit_timing if name == "fit" else routes.time_library(job)
                yield {"route": "library", "command": name} | timing
            if "cli" in chosen_routes and job.words:
                yield {"route": "cli", "command": name} | routes.time_command_line(job)
        requests = {name: all_jobs[name] for name in names if all_jobs[name].request}
        if "http" in chosen_routes and requests:
            for row in time_over_http(requests):
                yield {"route": "http"} | row


def compare_sizes(args: Namespace) -> pd.DataFrame:
    """Return the timings at both sizes side by side, with their ratio."""
    list(time_commands(WARM_UP_EVENTS, args.parts, ["library"]))  # so that no import is timed
    small = collect_runs(time_commands(args.events, args.parts, args.routes)).set_index(["route", "command"])
    large = collect_runs(time_commands(10 * args.events, args.parts, args.routes)).set_index(["route", "command"])
    table = pd.concat([small.add_suffix(f", {args.events:,}"), large.add_suffix(f", {10 * args.events:,}")], axis=1)
    table = table[sorted(table, key=lambda column: column.startswith("peak"))]  # times first
    table.insert(2, "ratio", (large["ms"] / small["ms"]).map("{:.1f}".format))
    return table.reset_index().sort_values("route", key=lambda route: route.map(ROUTES.index), kind="stable")


if __name__ == "__main__":
    parser = make_parser_of_optional_parts(__doc__, make_jobs("", [], ""))
    parser.add_argument("--events", type=int, default=100_000, help="in the smaller log")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    print(f"\n{to_markdown(compare_sizes(parser.parse_args()))}")
