"""Leave-one-out at two cut-offs, an ablation, and the learned vectors, on a log of `user`, `item` and `time`.

python examples/research.py lastfm.csv
"""

import sys

import pandas as pd

import nextlike

log = pd.read_csv(sys.argv[1]).sort_values(["user", "time"])
from_end = log.groupby("user").cumcount(ascending=False)
train, valid, test = log[from_end > 1], log[from_end == 1], log[from_end == 0]

model = nextlike.fit(train, valid=valid, test=test, k=[5, 20], quiet=True)
for metric in ("ndcg@5", "ndcg@20", "mrr@20", "map@20"):
    print(metric, round(model.evaluation["test"][metric], 4))

items = model.item_vectors()
print("Item vectors:", items.vectors.shape)

variants = ["fatrec", "fatrec:memory=false"]
comparison = nextlike.compare(train, models=variants, valid=valid, test=test, seeds=1, quiet=True)
print(comparison.verdict)
