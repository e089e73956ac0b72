"""RecTools' SASRec on log.csv: training targets a second."""

import logging
import warnings

import pandas as pd
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.net_blocks import PreLNTransformerLayers
from stopwatch import SETTINGS, Stopwatch, report

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
log, window = pd.read_csv("log.csv"), SETTINGS["window"]
# It keeps only a user's last window, and only those items. With each window as a user it has the whole catalogue.
session = log.groupby(["user", log.groupby("user").cumcount() // (window + 1)]).ngroup()
events = {"user_id": session, "item_id": log["item"], "weight": 1.0, "datetime": pd.to_datetime(log["time"], unit="s")}
dataset = Dataset.construct(pd.DataFrame(events))


def train(batch: int, watch: Stopwatch) -> None:
    count = LambdaCallback(on_train_batch_start=lambda _, __, rows, ___: watch.step(int(rows["y"].count_nonzero())))
    silent = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False)
    SASRecModel(
        n_factors=SETTINGS["width"],
        n_blocks=SETTINGS["layers"],
        n_heads=SETTINGS["heads"],
        session_max_len=window,
        dropout_rate=SETTINGS["dropout"],
        transformer_layers_type=PreLNTransformerLayers,  # its default blocks have a fixed feed-forward size
        transformer_layers_kwargs={"ff_factors_multiplier": 2},
        loss="softmax",
        batch_size=batch,
        get_trainer_func=lambda: Trainer(max_epochs=-1, accelerator="cpu", callbacks=[count], **silent),
    ).fit(dataset)


report(train, (8, 16, 64))
