"""RecBole's SASRec or GRU4Rec on log.csv: training targets a second."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataloader import TrainDataLoader
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.utils import get_model
from stopwatch import SETTINGS, Stopwatch, report

warnings.simplefilter("ignore")
Path("log").mkdir()
header = ["user_id:token", "item_id:token", "timestamp:float"]
pd.read_csv("log.csv")[["user", "item", "time"]].to_csv("log/log.inter", sep="\t", header=header, index=False)
name, width = {"sasrec": "SASRec", "gru4rec": "GRU4Rec"}[SETTINGS["model"]], SETTINGS["width"]
options = {
    "data_path": ".",
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "use_gpu": False,
    "MAX_ITEM_LIST_LENGTH": SETTINGS["window"],
    "loss_type": "CE",
    "train_neg_sample_args": None,
    "attn_dropout_prob": 0.0,  # nextlike drops no attention weights
    "n_heads": SETTINGS.get("heads"),
    "inner_size": 2 * width,
    **dict.fromkeys(["embedding_size", "hidden_size"], width),
    **dict.fromkeys(["n_layers", "num_layers"], SETTINGS["layers"]),
    **dict.fromkeys(["hidden_dropout_prob", "dropout_prob"], SETTINGS["dropout"]),
}
config = Config(name, "log", config_dict=options)
rows = create_dataset(config).build()[0]


def train(batch: int, watch: Stopwatch) -> None:
    config["train_batch_size"] = batch
    loader = TrainDataLoader(config, rows, None, shuffle=True)

    def batches() -> Iterator[Interaction]:
        while True:
            for each in loader:
                watch.step(len(each))  # a row is a history and the one item after it
                yield each

    Trainer(config, get_model(name)(config, rows))._train_epoch(batches(), 0)


report(train, (512, 1024, 2048))
