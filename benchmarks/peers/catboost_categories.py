"""CatBoost with its own target statistics of categories and of their combinations, which are its defaults."""

import json
import os
import time

from catboost import CatBoostClassifier
from category_rows import read_rows

rows, label, categories = read_rows()
settings = {
    "cat_features": categories,
    "learning_rate": 0.08,  # about what it chooses for 1,000 rounds; fixed, so that the refit has the same
    "max_ctr_complexity": 4,  # its default, which it would lower to 1 for a refit of under 200 rounds
    "thread_count": int(os.environ.get("OMP_NUM_THREADS", -1)),
    "verbose": False,
    "allow_writing_files": False,
}
began = time.process_time()
stopped = CatBoostClassifier(iterations=2000, early_stopping_rounds=50, **settings)
stopped.fit(rows.loc["train"], label.loc["train"], eval_set=(rows.loc["valid"], label.loc["valid"]))
known = ["train", "valid"]
model = CatBoostClassifier(iterations=stopped.tree_count_, **settings).fit(rows.loc[known], label.loc[known])
seconds = time.process_time() - began
like = model.predict_proba(rows.loc["test"])[:, 1].tolist()
loss = stopped.best_score_["validation"]["Logloss"]
print(json.dumps({"like": like, "seconds": seconds, "validation": loss, "rounds": stopped.tree_count_}))
