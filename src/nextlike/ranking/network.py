"""A trained network at work on a few users: their states, their queries and the like head's logits."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nextlike.data.batch import to_device
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import Statistics
from nextlike.data.timeline import RECORD, Timeline, build_row_candidates, build_step_candidates, describe_step_pairs
from nextlike.models.base import Model, State
from nextlike.models.small_batch_head import MOST_ROWS


class EncodedUsers(NamedTuple):
    """A few users' histories after the encoder. A model that reads no history has only the users."""

    histories: Histories
    state: State | None = None
    slot: Array = np.zeros(0, np.int64)  # each user's last step in the state
    record: Array = np.zeros((0, RECORD), np.float32)  # each user's running statistics at that step
    user_state: Array | None = None  # the model's `user_state` there, which stands in for `state` if it is frozen


class Network:
    """It uses the model's frozen copy wherever that has the part. Call it in inference mode."""

    def __init__(self, model: Model, vectors: Tensor, statistics: Statistics) -> None:
        self._model, self._vectors, self._statistics = model, vectors, statistics
        self._frozen = model.freeze(vectors)

    def encode(self, histories: Histories) -> EncodedUsers:
        """Run the encoder on a few users' latest steps."""
        model, frozen = self._model, self._frozen
        if not model.reads_history:
            return EncodedUsers(histories)
        timeline = Timeline(histories if model.sizes.ordered else histories.in_canonical_order(), self._statistics)
        user, start, stop = timeline.latest(model.settings.window)
        history = timeline.history(user, start, stop)
        record = timeline.record(user, stop - 1)
        if frozen is not None and frozen.encode is not None:
            return EncodedUsers(histories, None, user, record, frozen.encode(history))
        state = model.encode(to_device(history, model.device), self._vectors)
        last_slot = user * history.gap.shape[1] + stop - start - 1
        encoded = EncodedUsers(histories, state, last_slot, record)
        packed = None if frozen is None else self.pack(encoded)
        return encoded if packed is None else self.unpack(histories, packed.numpy())

    def pack(self, encoded: EncodedUsers) -> Tensor | None:
        """A row for each user, which can be cached. None if the model needs every step."""
        if encoded.user_state is not None:
            return torch.from_numpy(np.hstack([encoded.user_state, encoded.record]))
        if encoded.state is None:
            return None
        slot = torch.from_numpy(encoded.slot).to(self._model.device)
        learned = self._model.user_state(encoded.state, slot, self._vectors)
        return None if learned is None else torch.cat([learned.cpu(), torch.from_numpy(encoded.record)], dim=1)

    def unpack(self, histories: Histories, rows: Array) -> EncodedUsers:
        """The inverse of `pack`."""
        learned, record = rows[:, :-RECORD], rows[:, -RECORD:]
        slot = np.arange(len(rows))
        if self._frozen is not None:
            return EncodedUsers(histories, None, slot, record, learned)
        return EncodedUsers(histories, self._to_state(learned), slot, record)

    def _to_state(self, user_state: Array) -> State:
        return self._model.from_user_state(torch.from_numpy(user_state).to(self._vectors.device))

    def query(self, encoded: EncodedUsers) -> Tensor:
        """[users, width]: the vectors whose products with the items' keys are the next-item logits."""
        if self._frozen is not None and encoded.user_state is not None:
            return torch.from_numpy(self._frozen.query(encoded.user_state))
        assert encoded.state is not None
        queries = self._model.query(encoded.state)
        if queries.shape[1] == 1:  # as in a cached state
            return queries.squeeze(1)
        every_step = queries.flatten(0, 1)
        return every_step.index_select(0, torch.from_numpy(encoded.slot).to(every_step.device))

    def like(self, encoded: EncodedUsers, user: Array, item: Array, context: Fields) -> Array:
        """The head's logit for each pair of one of these users and an item."""
        model, histories, statistics = self._model, encoded.histories, self._statistics
        if not model.reads_history:
            candidates = build_row_candidates(histories, statistics, user, item, context)
        else:
            record = encoded.record.take(user, axis=0)
            small_head = self._frozen and self._frozen.like
            if small_head and encoded.user_state is not None and len(user) <= MOST_ROWS:
                pair_statistics, aging = describe_step_pairs(statistics, item, record)
                return small_head(encoded.user_state.take(user, axis=0), item, pair_statistics, aging, context)
            candidates = build_step_candidates(histories, statistics, user, item, context, encoded.slot[user], record)
        state = encoded.state if encoded.user_state is None else self._to_state(encoded.user_state)
        return model.like(state, to_device(candidates, model.device), self._vectors).cpu().numpy()
