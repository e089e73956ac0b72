"""Write a model, register it, and train it like a built-in one."""

import numpy as np
import pandas as pd
from torch import nn

import nextlike
from nextlike.models import NextItemModel


class Lstm(NextItemModel):  # the base class brings item vectors, features, losses and a like head
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.lstm = nn.LSTM(settings.width, settings.width, batch_first=True)

    def encode_steps(self, steps):  # [users, steps, width] in and out; a step must not see later ones
        return steps + self.lstm(steps)[0]


nextlike.register_model("lstm", Lstm)
users, days = np.divmod(np.arange(2400), 12)  # 200 viewers watch 12 episodes in a row
log = pd.DataFrame({"user": users, "item": (7 * users + days) % 60, "timestamp": 1_700_000_000 + 86_400 * days})
model = nextlike.fit(log, model="lstm", settings={"epochs": 5}, quiet=True)
print(model.evaluation)
print(model.recommend(history=[3, 4, 5], k=3))
