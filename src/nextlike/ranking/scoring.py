"""Every item's score for a few users: one matrix product, one vector of the items' own, and a few sparse terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.models.base import Model
from nextlike.ranking.blend import ITEMS, NETWORK, SIGNALS, VOTES, Blend, own_inputs
from nextlike.ranking.chunking import blank_scores, tiles
from nextlike.ranking.memory import Memory, Votes, add_votes
from nextlike.ranking.selection import log_total

KEYS_AT_ONCE = 2048


class Evidence(NamedTuple):
    """What is known of each user's next item. A pair is a flat place in [users, items]."""

    products: Tensor  # [users, items]: query times key
    votes: Sequence[Votes] = ()
    shift: Array | None = None  # [users]: what makes the network's logits comparable between users
    own_pair: Array = np.zeros(0, np.int64)
    own: Tensor = torch.empty(0, 0)  # as in `Signals`


class Scoring:
    """`Blend` over the whole catalogue. It is linear in the general signals, so each is added in its cheapest form."""

    def __init__(
        self, model: Model, vectors: Tensor, recommendable: Array, memory: Memory | None, blend: Blend | None
    ) -> None:
        self._memory, self._blend, self._repeats = memory, blend, model.sizes.repeats
        self._keys, self._bias = _keys(model, vectors)
        self._closed, self._log_open = torch.from_numpy(~recommendable), float(np.log(max(recommendable.sum(), 1)))
        self._weights = [1.0] if blend is None else blend.weights.tolist()
        base = self._bias * self._weights[NETWORK]
        if memory is not None and blend is not None:
            base += blend.weights[ITEMS] @ torch.from_numpy(memory.item_signals)
        self._base = base.masked_fill_(self._closed, -torch.inf)

    @cached_property
    def _open_bias(self) -> Tensor:
        return self._bias.masked_fill(self._closed, -torch.inf)

    def evidence(self, queries: Tensor, events: Events) -> Evidence:
        out = blank_scores(len(queries), len(self._bias)) if queries.is_cpu else None
        products = torch.mm(queries, self._keys, out=out).cpu()
        if self._memory is None or self._blend is None:
            return Evidence(products)
        evidence = Evidence(products, self._memory.votes(events))
        if not self._repeats:
            return evidence
        totals = np.concatenate([log_total(tile + self._open_bias) for tile in tiles(products)])
        evidence, own = evidence._replace(shift=self._log_open - totals), self._memory.own(events)
        pair = own.row * products.shape[1] + own.item
        inputs = own_inputs(torch.from_numpy(own.signals), self.general(evidence, pair))
        return evidence._replace(own_pair=pair, own=inputs)

    def general(self, evidence: Evidence, pair: Array) -> Tensor:
        """[SIGNALS, pairs]"""
        assert self._memory is not None
        products, signals = evidence.products.numpy(), np.zeros((SIGNALS, len(pair)), np.float32)
        row, item = np.divmod(pair, products.shape[1])
        signals[NETWORK] = products.take(pair) + self._bias.numpy()[item]
        if evidence.shift is not None:
            signals[NETWORK] += evidence.shift[row]
        for signal, votes in zip(signals[VOTES], evidence.votes, strict=False):
            signal[:] = votes.at(pair, products.size)
        signals[ITEMS] = self._memory.item_signals[:, item]
        return torch.from_numpy(signals)

    def scores(self, evidence: Evidence, *, keep: bool = False) -> Tensor:
        """Written over the evidence's products, unless those are to be kept."""
        out = blank_scores(*evidence.products.shape) if keep else evidence.products
        scores = torch.add(self._base, evidence.products, alpha=self._weights[NETWORK], out=out)
        add_votes(scores, evidence.votes, self._weights[VOTES])
        if self._blend is not None and len(evidence.own_pair):
            scores.view(-1).index_add_(0, torch.from_numpy(evidence.own_pair), self._blend.bonus(evidence.own))
        return scores


def _keys(model: Model, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """[width, items], which one query reads three times as fast as its transpose; and the biases."""
    items = torch.arange(len(vectors), device=vectors.device)
    keys, bias = vectors.new_empty(model.keys(items[:1], vectors[:1])[0].shape[1], len(items)), torch.empty(len(items))
    for start in range(0, len(items), KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        keys.T[block], bias[block] = model.keys(items[block], vectors[block])
    return keys, bias
