"""A real `nextlike serve` process on loopback."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx2


class Server(NamedTuple):
    url: str
    http: httpx2.Client
    file: Path
    log: Path
    process: subprocess.Popen


def eventually(condition: Callable[[], object]):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def serving(model, folder: Path, token: str = "", options: tuple = ()) -> Iterator[Server]:
    file, log = folder / "model.nextlike", folder / "log.txt"
    model.save(file)
    command = [sys.executable, "-m", "nextlike", "serve", file, "--port", "0", *options]
    environment = os.environ | {"NEXTLIKE_TOKEN": token}
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://127\.0\.0\.1:\d+/", log.read_text())

        try:
            url = eventually(address)[0]
            with httpx2.Client(base_url=url, timeout=120, trust_env=False) as http:
                yield Server(url, http, file, log, process)
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()
