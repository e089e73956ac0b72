"""The first stage: the blend of the network and the signals, exactly, for every item of the catalogue."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.data.tensor_events import TensorEvents, positions
from nextlike.errors import NextlikeError
from nextlike.models.base import Model
from nextlike.ranking.blend import NETWORK, Blend, BlendInputs, join_repeat_inputs, lists_repeats
from nextlike.ranking.chunking import TILE, allocate_scores, split_into_tiles
from nextlike.ranking.selection import logsumexp_rows
from nextlike.signals import Signals
from nextlike.signals.base import SparseFeature
from nextlike.signals.query import Query
from nextlike.signals.repeats import IS_CANDIDATE, Repeats
from nextlike.signals.trend import HALF_LIVES, Trend

KEYS_AT_ONCE = 2048
TIMED_FEATURES = [f"{Trend.name}.{name}" for name in HALF_LIVES]
REPEAT_FEATURES = [f"{Repeats.name}.{name}" for name in (*Repeats.features, IS_CANDIDATE)]


class Retrieved(NamedTuple):
    """What the network and the signals say of a query's next items. A pair is user * items + item."""

    products: Tensor  # [users, items]: the user's vector times the item's key
    candidates: Mapping[str, SparseFeature]  # by linear feature
    period: Array | None = None  # [users]: the row of `Trend.by_period`, unless all are asked at the newest time
    shift: Array | None = None  # [users]: makes the network's logits comparable between users
    repeat_pairs: Array = np.zeros(0, np.int64)
    repeat_inputs: Tensor = torch.empty(0, 0)  # [the blend's repeat inputs, repeat pairs]


def add_sparse_features(scores: Tensor, features: Mapping[str, SparseFeature], weights: Mapping[str, float]) -> None:
    """Add each feature times its weight to [users, items]."""
    flat_scores = scores.numpy().reshape(-1)
    for name, (pairs, values) in features.items():
        np.add.at(flat_scores, pairs, values * weights[name])


def find_candidates(signals: Signals, query: Query) -> dict[str, SparseFeature]:
    """The candidates of all these signals, under the names that the blend gives their features."""
    return {
        f"{name}.{feature}": candidates
        for name, signal in signals.items()
        for feature, candidates in signal.candidates(query).items()
    }


def list_retrieved_features(blend: Blend, *, repeats: bool) -> list[str]:
    """The names of all that the first stage knows of a pair."""
    return [*blend.priors, *(REPEAT_FEATURES if repeats else ())]


class CatalogueScoring:
    """`Blend` for every item. It is linear, so it takes one matrix product, one vector and a few sparse terms."""

    def __init__(
        self, model: Model, vectors: Tensor, recommendable: Array, signals: Signals | None, blend: Blend | None
    ) -> None:
        signals = signals if signals and blend else {}
        self._blend = blend
        self._weights = blend.named_weights() if blend else {NETWORK: 1.0}
        self._linear_signals = {name: signal for name, signal in signals.items() if name != Repeats.name}
        self._repeats = signals.get(Repeats.name) if lists_repeats(blend, repeats=model.sizes.repeats) else None
        trend = signals.get(Trend.name)
        self._trend = trend if isinstance(trend, Trend) and trend.counts else None
        self._item_features = {
            f"{name}.{feature}": values
            for name, signal in self._linear_signals.items()
            for feature, values in signal.item_features().items()
            if f"{name}.{feature}" in self._weights
        }

        self._keys, self._bias = _compute_keys(model, vectors)
        self._unlisted = torch.from_numpy(~recommendable)
        self._log_items = float(np.log(max(recommendable.sum(), 1)))
        item_scores = self._bias * self._weights[NETWORK]
        if self._item_features:
            weights = torch.tensor([self._weights[name] for name in self._item_features])
            item_scores += weights @ torch.from_numpy(np.array(list(self._item_features.values()), np.float32))
        self._item_scores = item_scores.masked_fill_(self._unlisted, -torch.inf)

    @cached_property
    def _masked_bias(self) -> Tensor:
        return self._bias.masked_fill(self._unlisted, -torch.inf)

    @cached_property
    def _item_scores_by_period(self) -> Tensor:
        """[periods, items]: `_item_scores`, with the trends of each period in place of the newest."""
        assert self._trend is not None
        weights = torch.tensor([self._weights[name] for name in TIMED_FEATURES])
        trends = weights @ torch.from_numpy(self._trend.by_period)
        return self._item_scores + (trends - trends[-1])

    def retrieve(self, user_vectors: Tensor, query: Query) -> Retrieved:
        """Ask the network about every item, and each signal for its candidates."""
        out = allocate_scores(user_vectors.shape[0], self._keys.shape[1]) if user_vectors.is_cpu else None
        products = torch.mm(user_vectors, self._keys, out=out).cpu()
        retrieved = Retrieved(products, find_candidates(self._linear_signals, query))
        if self._trend is not None and query.histories.asked is not None:
            retrieved = retrieved._replace(period=self._trend.find_periods(query.now))
        if self._repeats is None:
            return retrieved

        totals = [logsumexp_rows(tile + self._masked_bias) for tile in split_into_tiles(products)]
        retrieved = retrieved._replace(shift=self._log_items - np.concatenate(totals))
        repeats = self._repeats.candidates(query)
        pairs = repeats["count"].pairs
        values = np.array([repeats[name].values for name in Repeats.features])
        inputs = join_repeat_inputs(torch.from_numpy(values), torch.from_numpy(self.features(retrieved, pairs)))
        return retrieved._replace(repeat_pairs=pairs, repeat_inputs=inputs)

    def features(self, retrieved: Retrieved, pairs: Array) -> Array:
        """[the blend's linear features, pairs], for any pairs."""
        products = retrieved.products.numpy()
        user, item = np.divmod(pairs, products.shape[1])
        features = np.zeros((len(self._weights), len(pairs)), np.float32)
        rows = dict(zip(self._weights, features, strict=True))
        rows[NETWORK][:] = products.take(pairs) + self._bias.numpy()[item]
        if retrieved.shift is not None:
            rows[NETWORK] += retrieved.shift[user]
        dense = np.zeros(products.size, np.float32)
        for name, candidates in retrieved.candidates.items():
            dense[candidates.pairs] = candidates.values
            rows[name][:] = dense.take(pairs)
            dense[candidates.pairs if dense.size > TILE else slice(None)] = 0  # a small one is sooner cleared whole
        for name, values in self._item_features.items():
            rows[name][:] = values[item]
        if self._trend is not None and retrieved.period is not None:
            for index, name in enumerate(TIMED_FEATURES):
                rows[name][:] = self._trend.by_period[retrieved.period[user], index, item]
        return features

    def all_features(self, retrieved: Retrieved, pairs: Array) -> Array:
        """[`list_retrieved_features`, pairs]. Those of repeats are 0 for an item that is new to the user."""
        linear = self.features(retrieved, pairs)
        if self._repeats is None:
            return linear
        repeat = np.zeros((len(REPEAT_FEATURES), len(pairs)), np.float32)
        if len(retrieved.repeat_pairs):
            index = retrieved.repeat_pairs.searchsorted(pairs).clip(max=len(retrieved.repeat_pairs) - 1)
            repeat[-1] = retrieved.repeat_pairs[index] == pairs
            repeat[:-1] = retrieved.repeat_inputs.numpy()[: len(Repeats.features), index] * repeat[-1]
        return np.concatenate([linear, repeat])

    def score(self, retrieved: Retrieved, *, overwrite: bool = True) -> Tensor:
        """[users, items]. With `overwrite`, the scores take the place of the retrieved products."""
        products = retrieved.products
        out = products if overwrite else allocate_scores(*products.shape)
        item_scores = self._item_scores
        if retrieved.period is not None:
            item_scores = self._item_scores_by_period.index_select(0, torch.from_numpy(retrieved.period))
        scores = torch.add(item_scores, products, alpha=self._weights[NETWORK], out=out)
        add_sparse_features(scores, retrieved.candidates, self._weights)
        if self._blend is not None and len(retrieved.repeat_pairs):
            bonus = self._blend.repeat_bonus(retrieved.repeat_inputs)
            scores.view(-1).index_add_(0, torch.from_numpy(retrieved.repeat_pairs), bonus)
        return scores


class ScoringTwin(nn.Module):
    """`CatalogueScoring` for one user, in operations that can be exported to ONNX."""

    def __init__(
        self, model: Model, vectors: Tensor, recommendable: Array, signals: Signals | None, blend: Blend | None
    ) -> None:
        super().__init__()
        with torch.no_grad():
            keys, bias = _compute_keys(model, vectors)
        self.keys, self.bias = nn.Buffer(keys), nn.Buffer(bias)
        self.recommendable = nn.Buffer(torch.tensor(recommendable))
        self.blend, self.has_repeats = blend, model.sizes.repeats
        self.signals = nn.ModuleDict()
        for name, signal in (signals or {}).items():
            if not signal.features:  # it only describes candidates
                continue
            twin = signal.twin()
            if twin is None:
                raise NextlikeError(
                    f"The signal {name} cannot be exported to ONNX, since it has no tensor twin. "
                    "Use nextlike serve, or fit with --set memory=false."
                )
            if self.has_repeats or name != Repeats.name:
                self.signals[name] = twin

    def forward(self, user_vector: Tensor, events: TensorEvents) -> tuple[Tensor, Tensor]:
        """The scores as [items], and what `all_features` gives for every item, from [1, width]."""
        logits = torch.addmm(self.bias, user_vector, self.keys)[0]
        scores, features = (logits, logits) if self.blend is None else self._apply_blend(self.blend, logits, events)
        return scores.masked_fill(~self.recommendable, -math.inf), features

    def _apply_blend(self, blend: Blend, logits: Tensor, events: TensorEvents) -> tuple[Tensor, Tensor]:
        features = {NETWORK: logits}
        if self.has_repeats:
            total = logits.masked_fill(~self.recommendable, -math.inf).logsumexp(0)
            features[NETWORK] = logits - total + self.recommendable.float().sum().log()
        for name, twin in self.signals.items():
            features |= {f"{name}.{feature}": values for feature, values in twin(events).items()}
        zeros = torch.zeros_like(logits)
        linear = torch.stack([features.get(name, zeros) for name in blend.priors])
        if not self.has_repeats:
            return blend(BlendInputs(linear, torch.empty(0, dtype=torch.int64), torch.empty(0))), linear

        # Every item gets a bonus, which keeps the shapes fixed. Those of other items than the user's go to "unknown".
        is_repeat = features[f"{Repeats.name}.{IS_CANDIDATE}"]
        repeat_index = torch.where(is_repeat, positions(logits), UNKNOWN)
        repeat = torch.stack([features[f"{Repeats.name}.{name}"] for name in Repeats.features])
        scores = blend(BlendInputs(linear, repeat_index, join_repeat_inputs(repeat, linear)))
        return scores, torch.cat([linear, repeat * is_repeat, is_repeat[None].float()])


def _compute_keys(model: Model, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The keys as [width, items], which one user reads three times as fast as the transpose; and the biases."""
    items = torch.arange(len(vectors), device=vectors.device)
    first_key, _ = model.keys(items[:1], vectors[:1])
    keys = vectors.new_empty(first_key.shape[1], len(items))
    bias = torch.empty(len(items))
    for start in range(0, len(items), KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        keys.T[block], bias[block] = model.keys(items[block], vectors[block])
    return keys, bias
