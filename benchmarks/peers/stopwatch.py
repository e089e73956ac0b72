"""What the throughput scripts share: their settings, a clock for a peer's own training loop, and rows of clicks."""

import json
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

WARM_UP_STEPS = 3
WARM_UP_SHARE = 0.15  # of the timed seconds

[SETTINGS] = pd.read_csv("settings.csv").to_dict("records")


class TimeIsUp(Exception):
    pass


class Stopwatch:
    def __init__(self) -> None:
        self.steps, self.targets, self.seconds, self.began, self.warm = 0, 0, 0.0, 0.0, False

    def step(self, targets: int) -> None:
        """Call at the same point of every step. It raises `TimeIsUp` to leave the peer's loop."""
        now = time.perf_counter()
        self.steps += 1
        if self.warm:
            self.targets, self.seconds = self.targets + targets, now - self.began
            if self.seconds > SETTINGS["seconds"]:
                raise TimeIsUp
        elif self.steps == 1:
            self.began = now
        elif self.steps > WARM_UP_STEPS and now - self.began > WARM_UP_SHARE * SETTINGS["seconds"]:
            self.began, self.warm = now, True


def report(train: Callable[[int, Stopwatch], None], batches: tuple[int, ...]) -> None:
    """Print the targets a second at each batch size. `train` must go on until the stopwatch ends it."""
    speeds = {}
    for batch in batches:
        watch = Stopwatch()
        with suppress(TimeIsUp):
            train(batch, watch)
        speeds[batch] = watch.targets / watch.seconds
    print(json.dumps(speeds))


def click_rows(span: int) -> dict[str, np.ndarray]:
    """For each event of log.csv but a user's first: its item, its label, and the items before it, padded with 0."""
    log = pd.read_csv("log.csv")
    item, before = pd.factorize(log["item"])[0] + 1, log.groupby("user").cumcount().to_numpy()
    rows = np.flatnonzero(before)
    length, place = np.minimum(before[rows], span), np.arange(span)
    exists = place < length[:, None]
    history = item[((rows - length)[:, None] + place) * exists] * exists
    return {"item": item[rows], "history": history, "length": length, "label": log["liked"].to_numpy(float)[rows]}
