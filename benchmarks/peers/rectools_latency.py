"""The seconds that RecTools' SASRec takes for each user of log.csv, at the size that settings.csv gives."""

import json
import time

import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

torch.set_num_threads(1)
log = pd.read_csv("log.csv").rename(columns={"user": "user_id", "item": "item_id"})
dataset = Dataset.construct(log.assign(weight=1.0, datetime=pd.to_datetime(log["time"], unit="s")))
[ours] = pd.read_csv("settings.csv").to_dict("records")
size = {"n_factors": ours["width"], "session_max_len": ours["window"], "n_blocks": ours["layers"]}
model = SASRecModel(epochs=1, n_heads=ours["heads"], **size).fit(dataset)  # more epochs make no answer slower

seconds = []
for user in log["user_id"].unique():
    began = time.perf_counter()
    model.recommend([user], dataset, 10, filter_viewed=True)
    seconds.append(time.perf_counter() - began)
print(json.dumps({"seconds": seconds}))
