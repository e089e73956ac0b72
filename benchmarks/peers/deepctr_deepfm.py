"""DeepCTR-Torch's DeepFM on rows.csv: training rows a second, after a first epoch to warm up."""

import json
import time
from unittest import mock

import pandas as pd

with mock.patch("threading.Thread.start"):  # at import it asks the network for its newest version
    from deepctr_torch.inputs import SparseFeat
    from deepctr_torch.models import DeepFM

EPOCHS = 4

rows = pd.read_csv("rows.csv")
label = (rows.pop("income") == "high").to_numpy(float)[:, None]
binned = {
    name: pd.qcut(column, 32, duplicates="drop") if column.nunique() > 200 else column for name, column in rows.items()
}
codes = {name: pd.factorize(column)[0] for name, column in binned.items()}
fields = [SparseFeat(name, int(column.max()) + 1, 8) for name, column in codes.items()]
model = DeepFM(fields, fields, dnn_hidden_units=(512, 256, 128), l2_reg_linear=0, l2_reg_embedding=0)
model.compile("adam", "binary_crossentropy")
model.fit(codes, label, batch_size=256, epochs=1, verbose=0)
began = time.perf_counter()
model.fit(codes, label, batch_size=256, epochs=EPOCHS, verbose=0)
print(json.dumps({"rows/s": EPOCHS * len(rows) / (time.perf_counter() - began)}))
