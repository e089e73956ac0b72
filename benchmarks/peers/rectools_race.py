"""RecTools' SASRec on train.csv, scored on test.csv as it trains, until its time is up or it has stopped gaining."""

import json
import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

CHECKS = 0.12  # it trains this much longer between two scores
PATIENCE = 480  # seconds with no better score, and as long again as the best took


def dataset(name: str) -> Dataset:
    log = pd.read_csv(f"{name}.csv").rename(columns={"user": "user_id", "item": "item_id"})
    return Dataset.construct(log.assign(weight=1.0, datetime=pd.to_datetime(log.index, unit="s")))


warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
torch.manual_seed(0)
[settings] = pd.read_csv("settings.csv").to_dict("records")
limit = settings.pop("seconds")
train, history = dataset("train"), dataset("history")
test = pd.read_csv("test.csv").rename(columns={"user": "user_id", "item": "item_id"})
model = SASRecModel(n_factors=64, n_blocks=2, n_heads=2, loss="softmax", **settings)

curve, epochs, spent = [], 0, 0.0
while True:
    more = max(1, round(CHECKS * epochs))
    if epochs:
        more = min(more, int((limit - spent) * epochs / spent))
    if more < 1:
        break
    wall, processor = time.perf_counter(), time.process_time()
    model.fit_partial(train, more, more)
    # Time in which the machine ran something else is not held against it.
    spent += min(time.perf_counter() - wall, time.process_time() - processor)
    epochs += more
    lists = model.recommend(test["user_id"], history, 10, filter_viewed=True, on_unsupported_targets="ignore")
    ndcg = (1 / np.log2(lists.merge(test, on=["user_id", "item_id"])["rank"] + 1)).sum() / len(test)
    curve.append({"epochs": epochs, "seconds": spent, "ndcg@10": ndcg})
    print(curve[-1], file=sys.stderr, flush=True)
    best = max(curve, key=lambda point: point["ndcg@10"])["seconds"]
    if spent - best > max(PATIENCE, best):
        break
print(json.dumps({"curve": curve}))
