"""The CPU seconds that implicit's ALS takes for each user of users.csv, at the width that settings.csv gives."""

import json
import time

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

threadpool_limits(1)
log = pd.read_csv("log.csv")
user, users = pd.factorize(log["user"])
item, _ = pd.factorize(log["item"])
taken = csr_matrix((np.ones(len(log), np.float32), (user, item)))
width = int(pd.read_csv("settings.csv")["width"][0])
model = AlternatingLeastSquares(factors=width, iterations=1, num_threads=1)  # more make no answer slower
model.fit(taken, show_progress=False)

seconds = []
for row in users.get_indexer(pd.read_csv("users.csv")["user"]):
    began = time.thread_time()
    model.recommend(row, taken[row], 10)
    seconds.append(time.thread_time() - began)
print(json.dumps({"seconds": seconds}))
