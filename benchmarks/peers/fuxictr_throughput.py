"""FuxiCTR's DIN, DIEN or BST on log.csv: training targets a second."""

import runpy
from collections.abc import Iterator

import numpy as np
from fuxictr.features import FeatureMap
from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader
from stopwatch import SETTINGS, Stopwatch, click_rows, report

name, span, width = SETTINGS["model"].upper(), SETTINGS["span"], SETTINGS["width"]
rows = click_rows(span)
np.savez("rows.npz", **rows)
ids = {"source": "item", "vocab_size": int(max(rows["item"].max(), rows["history"].max())) + 1, "padding_idx": 0}
features = FeatureMap("log", ".")
features.features["item"] = ids | {"type": "categorical"}
features.features["history"] = ids | {"type": "sequence", "max_len": span, "share_embedding": "item"}
features.labels, features.default_emb_dim = ["label"], width
features.set_column_index()

OWN_OPTIONS = {
    "DIN": {"attention_hidden_units": [36], "attention_hidden_activations": "Dice", "dnn_activations": "Dice"},
    # With the auxiliary loss on, its `add_loss` fails on a tensor's shape. So it does less work than the others.
    "DIEN": {"gru_type": "AUGRU", "aux_loss_alpha": 0, "dien_neg_seq_field": [], "batch_norm": False},
    # Its positions are concatenated, which would double the width.
    "BST": {"seq_pooling_type": "concat", "use_position_emb": False}
    | {"num_heads": SETTINGS.get("heads"), "stacked_transformer_layers": SETTINGS.get("layers")},
}
options = OWN_OPTIONS[name] | {
    f"{name.lower()}_target_field": "item",
    f"{name.lower()}_sequence_field": "history",
    "embedding_dim": width,
    "dnn_hidden_units": [80, 40],
    "net_dropout": SETTINGS["dropout"],
    "optimizer": "adam",
    "loss": "binary_crossentropy",
}
kind = runpy.run_path(f"{SETTINGS['zoo']}/{name}/src/{name}.py")[name]


def train(batch: int, watch: Stopwatch) -> None:
    loader = NpzDataLoader(features, "rows.npz", batch_size=batch, shuffle=True, num_workers=0)

    class Endless:
        def __len__(self) -> int:
            return 2**31  # it validates after this many steps

        def __iter__(self) -> Iterator[dict]:
            while True:
                for each in loader:
                    watch.step(len(each["label"]))
                    yield each

    kind(features, verbose=0, model_root=".", metrics=[], **options).fit(Endless())


report(train, (256, 512, 1024))
