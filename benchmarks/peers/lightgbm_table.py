"""LightGBM on train.csv and test.csv, all columns categories; settings are chosen on a tenth of train.csv."""

import itertools
import json
import time

import lightgbm
import numpy as np
import pandas as pd

train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
label = train.pop("liked")
rows = pd.concat([train, test[train.columns]]).astype(str).astype("category")
train, test = rows[: len(train)], rows[len(train) :]
held = np.random.default_rng(0).random(len(train)) < 0.1

trials = []
for leaves, smoothing, threshold in itertools.product((7, 31), (3, 20), (32, 256)):
    settings = {"num_leaves": leaves, "cat_smooth": smoothing, "max_cat_threshold": threshold, "min_data_per_group": 20}
    settings |= {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.7, "verbose": -1}
    fitting = lightgbm.Dataset(train[~held], label[~held])
    validation = [fitting.create_valid(train[held], label[held])]
    model = lightgbm.train(settings, fitting, 2000, validation, callbacks=[lightgbm.early_stopping(30, verbose=False)])
    trials.append((model.best_score["valid_0"]["binary_logloss"], model.best_iteration, settings))

_, rounds, settings = min(trials, key=lambda trial: trial[0])
began = time.perf_counter()
model = lightgbm.train(settings, lightgbm.Dataset(train, label), rounds)
seconds = time.perf_counter() - began
print(json.dumps({"like": model.predict(test).tolist(), "seconds": seconds}))
