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
from harness import NEXTLIKE, Metrics, timed_process

import nextlike
from timings.jobs import MODEL, Job

REPEAT_SECONDS = 0.5


def _milliseconds(call: Callable[[], object], repeatable: bool) -> float:
    """The median of as many calls as fit in a short while."""
    seconds: list[float] = []
    while not seconds or (repeatable and sum(seconds) < REPEAT_SECONDS):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def library(job: Job) -> Metrics:
    model = nextlike.load(MODEL) if Path(MODEL).exists() else None
    return {"ms": _milliseconds(lambda: job.call(model), job.repeatable)}


def command_line(job: Job) -> Metrics:
    seconds, peak = timed_process(*NEXTLIKE, *job.words.split())
    return {"ms": 1000 * seconds, "peak MB": peak}


def http(job: Job, client: httpx2.Client) -> Metrics:
    path, body = job.request
    return {"ms": _milliseconds(lambda: client.post(path, json=body).raise_for_status(), job.repeatable)}


@contextmanager
def served(model: str | os.PathLike[str]) -> Iterator[tuple[str, int]]:
    """The address and the process id of a `nextlike serve` on a free port of this machine."""
    command, no_token = [*NEXTLIKE, "serve", model, "--port", "0"], os.environ | {"NEXTLIKE_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=no_token) as server:
        try:
            if not (address := re.search(r"http://\S+", said := server.stderr.readline())):
                sys.exit(f"nextlike serve failed:\n{said}")
            yield address[0], server.pid
        finally:
            server.terminate()


def peak_so_far(pid: int) -> Metrics:
    """Only Linux tells this of a running process."""
    if sys.platform != "linux":
        return {}
    return {"peak MB": int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024}
