"""The seconds that RecTools' SASRec takes to list ten items for all users of log.csv, for each ranker and batch."""

import json
import logging
import time
import warnings
from functools import partial
from unittest import mock

import pandas as pd
import torch
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.rank import Distance, ImplicitRanker, TorchRanker


def implicit_ranker(distance: Distance, device: object, **factors: torch.Tensor) -> ImplicitRanker:
    arrays = {name: tensor.numpy() for name, tensor in factors.items()}
    return ImplicitRanker(distance, **arrays, num_threads=torch.get_num_threads())


RANKERS = {f"torch ranker of {size}": partial(TorchRanker, batch_size=size) for size in (128, 512)}
RANKERS["implicit ranker"] = implicit_ranker

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
log = pd.read_csv("log.csv").rename(columns={"user": "user_id", "item": "item_id"})
dataset = Dataset.construct(log.assign(weight=1.0, datetime=pd.to_datetime(log.index, unit="s")))
[ours] = pd.read_csv("settings.csv").to_dict("records")
size = {"n_factors": ours["width"], "session_max_len": ours["window"], "n_blocks": ours["layers"]}
silent = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False)
brief = {"batch_size": 16, "get_trainer_func": lambda: Trainer(max_steps=10, accelerator="cpu", **silent)}
model = SASRecModel(n_heads=ours["heads"], **size, **brief).fit(dataset)
users, seconds = log["user_id"].unique(), {}
model.recommend(users[:1000], dataset, 10, filter_viewed=True)  # to warm up

for name, ranker in RANKERS.items():
    # Its `recommend_use_torch_ranking` has no effect in this version, and no setting reaches the ranker's batch.
    with mock.patch("rectools.models.nn.transformers.similarity.TorchRanker", ranker):
        for model.recommend_batch_size in (64, 256):
            began = time.perf_counter()
            model.recommend(users, dataset, 10, filter_viewed=True)
            seconds[f"{name}, batches of {model.recommend_batch_size}"] = time.perf_counter() - began
print(json.dumps(seconds))
