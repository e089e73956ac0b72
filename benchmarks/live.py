"""The server with a store, on ml-latest-small: a mixed load, visitors' histories, and kills.

python benchmarks/live.py mixed visitors kills [--store sqlite postgresql] [--workers N]

`mixed` and `visitors` need wrk on PATH, and Linux for their CPU time and memory. `postgresql` needs initdb.
"""

import itertools
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import corpora
import httpx2
from harness import NEXTLIKE, Metrics, make_parser, show
from serving import WRK_REPORT, ask_generation, load_or_fit
from timings.routes import serve

import nextlike
from nextlike.cli import main
from nextlike.event_store.databases import open_database

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres_server import find_free_port, find_programs, running_postgres

Rows = Iterator[dict[str, object]]

# Not the server's routes, whose import makes the metrics before the workers can share them.
SLOW_IMPORTS = [
    "nextlike.server.process",
    "nextlike.api.serving",
    "nextlike.cli",
    "fastapi",
    "httpx2",
    "sklearn.metrics",
]
WRK_HELPERS = """
local sent = 0
local function pick(ids) return '"' .. ids[math.random(#ids)] .. '"' end
local function post(path, body) return wrk.format("POST", path, {["Content-Type"] = "application/json"}, body) end
local function list(user) return post("/recommend", '{"k": 10, "user": ' .. user .. '}') end
local function visit(entry)
  local history = {}
  for i = 1, math.random(20) do history[i] = entry() end
  return post("/recommend", '{"k": 10, "history": [' .. table.concat(history, ",") .. ']}')
end
local function rate() return '"item": ' .. pick(items) .. ', "rating": ' .. math.random(5) end
local function event(user)
  return post("/events", '{"events": [{"id": ' .. sent .. ', "user": ' .. user .. ', ' .. rate() .. '}]}')
end
"""
LOADS = {
    "stored users": "return list(pick(users))",
    "histories of ids": "return visit(function() return pick(items) end)",
    "histories with ratings": "return visit(function() return '{' .. rate() .. '}' end)",
    "mixed": "sent = sent + 1; if sent % 10 == 0 then return event(pick(users)) else return list(pick(users)) end",
}


@contextmanager
def make_store(kind: str, folder: Path) -> Iterator[str]:
    if kind != "postgresql":
        yield str(folder / "events.db")
    else:
        with running_postgres(find_programs()) as server:
            yield server.get_url()


def list_processes(pid: int) -> list[int]:
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def read_cpu_seconds(pid: int) -> float:
    """Of a server and its workers, those that have ended included."""
    fields = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in list_processes(pid)]
    return sum(int(ticks) for of_process in fields for ticks in of_process[11:15]) / os.sysconf("SC_CLK_TCK")


def read_megabytes(pid: int) -> float:
    """Of a server and its workers, with each shared page counted once."""
    lines = [
        line for each in list_processes(pid) for line in Path(f"/proc/{each}/smaps_rollup").read_text().split("\n")
    ]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


@contextmanager
def loading(load: str, model: nextlike.Recommender, server: tuple[str, int], args: Namespace) -> Iterator[Metrics]:
    """Run wrk during the block. The metrics are filled in once it has ended."""
    url, pid = server
    tables = {"users": model.user_vectors().ids, "items": model.catalogue()["item"]}
    lines = [f"local {name} = {{{','.join(json.dumps(str(each)) for each in ids)}}}" for name, ids in tables.items()]
    script = args.folder / "load.lua"
    script.write_text("\n".join([*lines, WRK_HELPERS, f"request = function() {LOADS[load]} end", WRK_REPORT]))
    command = ["wrk", "-t1", f"-c{args.connections}", f"-d{args.seconds}s", "-s", script, url]
    metrics: Metrics = {}
    before = read_cpu_seconds(pid)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        yield metrics
        metrics |= json.loads(wrk.stdout.readlines()[-1])
    requests = metrics["requests a second"] * args.seconds
    metrics |= {"CPU ms a request": 1000 * (read_cpu_seconds(pid) - before) / requests, "MB": read_megabytes(pid)}


def mixed(args: Namespace, store: str) -> Rows:
    """Nine lists to each event. Every user has live events from the start, and `update --store` runs meanwhile."""
    model = load_or_fit(args, seed=0)
    file = args.folder / "served.nextlike"
    model.save(file)
    with serve(file, "--store", store, "--workers", str(args.workers)) as server:
        url = server[0]
        item = str(model.catalogue()["item"].iloc[-1])
        events = [{"user": str(user), "item": item, "rating": 4} for user in model.user_vectors().ids]
        httpx2.post(f"{url}events", json={"events": events}, trust_env=False, timeout=60).raise_for_status()
        with loading("mixed", model, server, args) as metrics:
            time.sleep(args.seconds / 10)
            began = time.perf_counter()
            if args.update:
                command = [*args.update_with.split(), *NEXTLIKE, "update", file, "--store", store]
                subprocess.run(command, check=True, capture_output=True)
            update_seconds = time.perf_counter() - began
        yield {"case": "mixed"} | metrics | {"update s": update_seconds, "swaps": ask_generation(url) - 1}


def visitors(args: Namespace, _: str) -> Rows:
    """A history has 1 to 20 random items. The server has no store."""
    model = load_or_fit(args, seed=0)
    file = args.folder / "served.nextlike"
    model.save(file)
    with serve(file, "--workers", str(args.workers)) as server:
        rates = []
        for load in ("stored users", "histories of ids", "histories with ratings"):
            with loading(load, model, server, args) as metrics:
                pass
            rates.append(metrics["requests a second"])
            yield {"case": load} | metrics | {"share": rates[-1] / rates[0]}


def run_server(words: list[str]) -> None:
    os.setsid()  # so that one signal kills it with its workers
    sys.argv = ["nextlike", "serve", *words]
    sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    main()


def post_until(stop: threading.Event, url: str, client: int, acknowledged: list[str]) -> None:
    """Send each request again until it is acknowledged, as a shop's back end should."""
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
        for number in itertools.count():
            ids = [f"{client}-{number}-{line}" for line in range(1 + number % 3)]
            user = f"client-{client}-{number // 20}"
            body = {"events": [{"id": each, "user": user, "item": 1 + number % 50} for each in ids]}
            while True:
                with suppress(httpx2.TransportError):
                    if http.post("/events", json=body).status_code == 200:
                        break
                time.sleep(0.05)
            acknowledged += ids
            if stop.is_set():
                return
            with suppress(httpx2.TransportError):
                http.post("/recommend", json={"user": user})


def kills(args: Namespace, store: str) -> Rows:
    """SIGKILL a server and its workers while eight clients post. `update --store` follows every tenth kill."""
    file = args.folder / "served.nextlike"
    nextlike.fit(corpora.ml_small(args.data)[:3_000], model="counter", quiet=True).save(file)
    context = multiprocessing.get_context("forkserver")  # so that a new server need not import PyTorch
    context.set_forkserver_preload(SLOW_IMPORTS)
    port = find_free_port()
    acknowledged: list[str] = []
    stop = threading.Event()
    learned = 0
    with ThreadPoolExecutor(8) as pool:
        url = f"http://127.0.0.1:{port}"
        clients = [pool.submit(post_until, stop, url, client, acknowledged) for client in range(8)]
        for kill in range(1, args.kills + 2):
            words = [str(file), "--port", str(port), "--store", store, "--workers", str(1 + kill % 2)]
            server = context.Process(target=run_server, args=[words])
            server.start()
            before = len(acknowledged)
            while len(acknowledged) < before + 20:
                time.sleep(0.01)
            time.sleep(random.uniform(0, 0.3))
            if kill > args.kills:  # the last server takes the retries that are left
                stop.set()
                for client in clients:
                    client.result()
            os.killpg(server.pid, signal.SIGKILL)
            server.join()
            if kill % 10 == 0 or kill > args.kills:
                with nextlike.editing(file) as model:
                    learned += model.update(store=store, train=False).last_update["data"]["events"]
    stored = Counter(event_id for (event_id,) in open_database(store).execute("SELECT id FROM nextlike_events"))
    yield {
        "case": f"{args.kills} kills",
        "acknowledged": len(acknowledged),
        "lost": sum(not stored[each] for each in acknowledged),
        "doubled": sum(count > 1 for count in stored.values()),
        "learned": learned,
    }


def run(part: str, args: Namespace) -> Rows:
    for kind in ["none"] if part == "visitors" else args.store:
        with TemporaryDirectory() as folder, make_store(kind, Path(folder)) as store:
            args.folder = Path(folder)
            yield from ({"store": kind} | row for row in PARTS[part](args, store))


PARTS = {"mixed": mixed, "visitors": visitors, "kills": kills}

if __name__ == "__main__":
    parser = make_parser(__doc__, PARTS, seeds=1)
    parser.add_argument("--model", type=Path, help="a model of ml-latest-small; without it, one is fitted")
    parser.add_argument("--store", nargs="+", choices=["sqlite", "postgresql"], default=["sqlite"])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=60, help="the length of each load")
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--no-update", dest="update", action="store_false", help="leave the update out of `mixed`")
    parser.add_argument("--update-with", default="", help="a command to run the update under, such as nice")
    arguments = parser.parse_args()
    for name in arguments.parts:
        show(name, run(name, arguments), ["store", "case"])
