"""DeepCTR-Torch's DIN or DIEN on log.csv: training targets a second."""

import sys
from unittest import mock

import numpy as np
from stopwatch import SETTINGS, Stopwatch, click_rows, report

with mock.patch("threading.Thread.start"):  # at import it asks the network for its newest version
    from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat
    from deepctr_torch.models import DIEN, DIN

span, width = SETTINGS["span"], SETTINGS["width"]
rows = click_rows(span)
items = int(max(rows["item"].max(), rows["history"].max())) + 1
inputs = {"item": rows["item"], "hist_item": rows["history"], "length": rows["length"]}
if SETTINGS["model"] == "dien":
    inputs["neg_hist_item"] = np.random.default_rng(0).integers(1, items, rows["history"].shape)
fields = [SparseFeat("item", items, width)] + [
    VarLenSparseFeat(SparseFeat(name, items, width, embedding_name="item"), span, length_name="length")
    for name in inputs
    if "hist_" in name
]


def train(batch: int, watch: Stopwatch) -> None:
    shared = {"dnn_hidden_units": (80, 40), "dnn_dropout": SETTINGS["dropout"], "l2_reg_embedding": 0}
    if SETTINGS["model"] == "din":  # its MLP fails with Dice, and keeps the cheaper ReLU
        model = DIN(fields, ["item"], att_hidden_size=(36,), att_activation="dice", **shared)
    else:
        model = DIEN(fields, ["item"], gru_type="AUGRU", use_negsampling=True, att_hidden_units=(36,), **shared)
    model.compile("adam", "binary_crossentropy")
    model.register_forward_pre_hook(lambda _, given: watch.step(len(given[0])))
    model.fit(inputs, rows["label"][:, None], batch_size=batch, epochs=sys.maxsize, verbose=0)


report(train, (256, 512, 1024))
