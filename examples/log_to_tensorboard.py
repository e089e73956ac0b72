"""Log a fit to TensorBoard with a callback.

pip install tensorboard
python log_to_tensorboard.py
tensorboard --logdir runs
"""

import json

import numpy as np
import pandas as pd
from torch.utils.tensorboard import SummaryWriter

import nextlike


class LogToTensorBoard(nextlike.Callback):
    def __init__(self, writer):
        self.writer = writer

    def on_start(self, run):
        self.writer.add_text("settings", json.dumps({"model": run.model, "seed": run.seed, **run.settings}))

    def on_epoch(self, epoch):
        self.writer.add_scalar("train/loss", epoch.loss, epoch.number)
        for name, value in epoch.validation.items():
            self.writer.add_scalar(f"validation/{name}", value, epoch.number)

    def on_test(self, metrics, baselines):
        for name, value in metrics.items():
            self.writer.add_scalar(f"test/{name}", value)


# A made-up log: each viewer rates 12 episodes in a row, and likes those with even numbers.
rng = np.random.default_rng(0)
rows = []
for viewer in range(100):
    first = rng.integers(40)
    for day, episode in enumerate(range(first, first + 12)):
        rating = rng.integers(3, 6) if episode % 2 == 0 else rng.integers(1, 4)
        rows.append((viewer, episode, rating, pd.Timestamp("2025-01-01") + pd.Timedelta(days=day)))
ratings = pd.DataFrame(rows, columns=["user", "item", "rating", "time"])

with SummaryWriter("runs/fatrec") as writer:
    model = nextlike.fit(ratings, settings={"epochs": 4}, callbacks=[LogToTensorBoard(writer)])
