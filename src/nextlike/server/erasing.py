"""Take deleted users out of the model file. A process of its own does it, since it may wait for the file's lock."""

import json
import subprocess
import sys
import time
from pathlib import Path

from nextlike.api.editing import editing
from nextlike.errors import NextlikeError
from nextlike.runtime.notes import without_logging_notes
from nextlike.sources.console import say

RETRY_SECONDS = 60


class Eraser:
    def __init__(self, model: str | Path, store: str) -> None:
        self._arguments = json.dumps([str(model), store])
        self._process: subprocess.Popen[str] | None = None
        self._last_job: object = None
        self._last_start = 0.0

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, job: object) -> None:
        """Erase now, unless that is under way, or an equal `job` was tried a moment ago."""
        if self.is_running() or (job == self._last_job and time.monotonic() < self._last_start + RETRY_SECONDS):
            return
        self._last_job, self._last_start = job, time.monotonic()
        self._process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, text=True)
        assert self._process.stdin is not None
        with self._process.stdin as pipe:  # other users of the machine could read a password on the command line
            pipe.write(self._arguments)

    def stop(self) -> None:
        """The store keeps the deletions, so the next server finishes them."""
        if self._process is not None:
            self._process.terminate()
            self._process.wait()


def _erase(model: str, store: str) -> None:
    try:
        with without_logging_notes(), editing(model) as fitted:
            fitted.forget(store=store)
    except NextlikeError as error:
        say(f"Deleted users are not served, but are still in {model}. {error}")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    _erase(*json.load(sys.stdin))
