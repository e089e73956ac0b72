"""The three ways to a command. Each gives the milliseconds of one job, and a process also its peak memory."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from harness import NEXTLIKE, Metrics, time_process

import nextlike
from timings.jobs import MODEL, Job

REPEAT_SECONDS = 0.5


def _time_call(call: Callable[[], object], repeatable: bool) -> float:
    """Return the median milliseconds of as many calls as fit in a short while."""
    seconds: list[float] = []
    while not seconds or (repeatable and sum(seconds) < REPEAT_SECONDS):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def time_library(job: Job) -> Metrics:
    model = nextlike.load(MODEL) if Path(MODEL).exists() else None
    return {"ms": _time_call(lambda: job.call(model), job.repeatable)}


def time_command_line(job: Job) -> Metrics:
    seconds, peak = time_process(*NEXTLIKE, *job.words.split())
    return {"ms": 1000 * seconds, "peak MB": peak}


def time_request(job: Job, client: httpx2.Client) -> Metrics:
    path, body = job.request
    return {"ms": _time_call(lambda: client.post(path, json=body).raise_for_status(), job.repeatable)}


@contextmanager
def serve(model: str | os.PathLike[str], *options: str) -> Iterator[tuple[str, int]]:
    """Run `nextlike serve` on a free port of this machine. Yields its address and its process id."""
    command = [*NEXTLIKE, "serve", model, "--port", "0", *options]
    without_token = os.environ | {"NEXTLIKE_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=without_token) as server:
        try:
            first_line = server.stderr.readline()
            address = re.search(r"http://\S+", first_line)
            if not address:
                sys.exit(f"nextlike serve failed:\n{first_line}")
            yield address[0], server.pid
        finally:
            server.terminate()


def read_peak_memory(pid: int) -> Metrics:
    """Only Linux tells this of a running process."""
    if sys.platform != "linux":
        return {}
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return {"peak MB": kilobytes / 1024}
