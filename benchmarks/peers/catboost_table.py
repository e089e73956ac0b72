"""CatBoost on Adult's train.csv and test.csv: as it comes, and set up for speed."""

import json
import os
import time

import pandas as pd
from catboost import CatBoostClassifier

SETTINGS = {
    "defaults": {},
    # Counting statistics of categories takes most of its time, and Adult's have few values.
    "one-hot, stopped early": {"one_hot_max_size": 255, "learning_rate": 0.15}
    | {"eval_fraction": 0.1, "early_stopping_rounds": 30},
}

train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
label = (train.pop("income") == "high").astype(int)
shared = {"thread_count": int(os.environ.get("OMP_NUM_THREADS", -1)), "verbose": False, "allow_writing_files": False}
answers = {}
for name, settings in SETTINGS.items():
    model = CatBoostClassifier(cat_features=list(train.select_dtypes(exclude="number")), **shared, **settings)
    began = time.perf_counter()
    model.fit(train, label)
    answers[name] = {"seconds": time.perf_counter() - began, "like": model.predict_proba(test)[:, 1].round(6).tolist()}
print(json.dumps(answers))
