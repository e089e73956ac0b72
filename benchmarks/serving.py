"""How fast ml-latest-small is answered: over HTTP with a model swap, and in process beside RecTools' SASRec.

python benchmarks/serving.py http latency [--peers FOLDER]

`http` needs wrk on PATH.
"""

import json
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import corpora
import httpx2
import numpy as np
import pandas as pd
import torch
from environments import install_peer
from harness import make_parser, run_peer, show
from timings.routes import serve

import nextlike

Rows = Iterator[dict[str, object]]

WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
request = function() return wrk.format(nil, nil, nil, '{"user": "' .. math.random(USERS) .. '", "k": 10}') end
"""
WRK_REPORT = """
done = function(run, latency)
  local e = run.errors
  print(string.format('{"requests a second": %f, "median ms": %f, "p99 ms": %f, "slowest ms": %f, "errors": %d}',
    run.requests / run.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def http(model: nextlike.Recommender, args: Namespace, folder: Path) -> Rows:
    """Each connection asks for a random user's top 10 as soon as it has its last answer."""
    file = folder / "served.nextlike"
    successor = folder / "successor.nextlike"
    script = folder / "users.lua"
    model.save(file)
    script.write_text(WRK_SCRIPT.replace("USERS", str(model.evaluation["data"]["users"])) + WRK_REPORT)
    with serve(file) as (url, _):
        for connections in args.connections:
            model.save(successor)
            before = ask_generation(url)
            load = ["wrk", "-t1", f"-c{connections}", f"-d{args.seconds}s", "-s", script, f"{url}recommend"]
            with subprocess.Popen(load, stdout=subprocess.PIPE, text=True) as wrk:
                time.sleep(args.seconds / 2)
                successor.replace(file)
                metrics = json.loads(wrk.stdout.readlines()[-1])
            yield {"case": f"{connections} connections"} | metrics | {"swaps": ask_generation(url) - before}


def ask_generation(url: str) -> int:
    return httpx2.get(f"{url}health", trust_env=False).json()["generation"]


def latency(model: nextlike.Recommender, args: Namespace, _: Path) -> Rows:
    """One call for each user, on one thread."""
    log = corpora.ml_small(args.data)
    ours = []
    torch.set_num_threads(1)
    for user in log["user"].unique().tolist():
        began = time.perf_counter()
        model.recommend([user], k=10)
        ours.append(time.perf_counter() - began)

    def row(name: str, seconds: list[float]) -> dict[str, object]:
        median, p99 = 1000 * np.percentile(seconds, [50, 99])
        return {"case": name, "median ms": median, "p99 ms": p99, "times ours": np.median(seconds) / np.median(ours)}

    yield row("nextlike", ours)
    settings = pd.DataFrame([model.inspect()["settings"]])
    answer = run_peer(install_peer("rectools", args.peers), "rectools_latency", log=log, settings=settings)
    yield row("RecTools SASRec", answer["seconds"])


def load_or_fit(args: Namespace, seed: int) -> nextlike.Recommender:
    if args.model:
        return nextlike.load(args.model)
    films = args.data / "ml-latest-small/movies.csv"
    return nextlike.fit(corpora.ml_small(args.data), item_features=films, seed=seed, quiet=True)


PARTS = {"http": http, "latency": latency}

if __name__ == "__main__":
    parser = make_parser(__doc__, PARTS, seeds=1)
    parser.add_argument("--model", type=Path, help="a model of ml-latest-small; without it, one is fitted")
    parser.add_argument("--seconds", type=int, default=60, help="the length of each load")
    parser.add_argument("--connections", type=int, nargs="+", default=[16], help="one load for each")
    args = parser.parse_args()
    models = [load_or_fit(args, seed) for seed in range(args.seeds)]
    with TemporaryDirectory() as folder:
        for part in args.parts:
            show(part, (row for model in models for row in PARTS[part](model, args, Path(folder))), "case")
