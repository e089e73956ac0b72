"""The first stage: the blend of the network and the signals, for every item or for the candidates of an index."""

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
from nextlike.ranking.columns import ALL_ITEMS, Candidates, Columns, Sample
from nextlike.ranking.index import IndexSearch
from nextlike.ranking.selection import logsumexp_rows
from nextlike.signals import Signals
from nextlike.signals.base import SparseFeature
from nextlike.signals.query import Query
from nextlike.signals.repeats import IS_CANDIDATE, Repeats
from nextlike.signals.trend import HALF_LIVES, Trend

KEYS_AT_ONCE = 2048
NETWORK_CANDIDATES = 3072
SAMPLED_ITEMS = 1536
TIMED_FEATURES = [f"{Trend.name}.{name}" for name in HALF_LIVES]
REPEAT_FEATURES = [f"{Repeats.name}.{name}" for name in (*Repeats.features, IS_CANDIDATE)]


class Retrieved(NamedTuple):
    """What the network and the signals say of a query's next items. A pair is user * columns + column."""

    products: Tensor  # [users, columns]: the user's vector times the item's key
    candidates: Mapping[str, SparseFeature]  # by linear feature
    columns: Columns = ALL_ITEMS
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
    """`Blend` for many items. It is linear, so it takes one matrix product, one vector and a few sparse terms."""

    def __init__(
        self,
        model: Model,
        vectors: Tensor,
        recommendable: Array,
        signals: Signals | None,
        blend: Blend | None,
        clusters: Array | None = None,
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

        self._clusters = clusters
        self._keys, self._bias = _compute_keys(model, vectors, by_item=clusters is not None)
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

    @cached_property
    def index(self) -> tuple[IndexSearch, Sample]:
        """The search for the network's candidates, and a sample for the totals of both the blend and the network."""
        assert self._clusters is not None
        search = IndexSearch(self._clusters, self._keys.T.cpu().numpy(), self._item_scores.numpy())
        shares = (self._item_scores.softmax(0) + self._masked_bias.softmax(0)) / 2
        return search, Sample.draw(shares.numpy(), SAMPLED_ITEMS, search.order)

    def retrieve(self, user_vectors: Tensor, query: Query) -> Retrieved:
        """Ask the network about every item, and each signal for its candidates."""
        out = allocate_scores(user_vectors.shape[0], self._keys.shape[1]) if user_vectors.is_cpu else None
        products = torch.mm(user_vectors, self._keys, out=out).cpu()
        retrieved = Retrieved(products, find_candidates(self._linear_signals, query))
        if self._trend is not None and query.histories.asked is not None:
            retrieved = retrieved._replace(period=self._trend.find_periods(query.now))
        return self._add_repeats(retrieved, query)

    def retrieve_candidates(self, user_vectors: Tensor, query: Query, joined: Array) -> Retrieved:
        """The same at the newest time, for the index's and the signals' candidates, the users' own and the `joined`."""
        search, sample = self.index
        user_vectors, events, item_count = user_vectors.cpu(), query.histories.events, len(self._bias)
        features = find_candidates(self._linear_signals, query)
        pairs = [joined, events.user * np.int64(item_count) + events.item]
        pairs += [feature.pairs for feature in features.values()]
        near, far = search.find(user_vectors * self._weights[NETWORK], NETWORK_CANDIDATES)
        columns = Candidates([near, *pairs], far, query.users, item_count, sample)
        features = {name: each._replace(pairs=columns.locate_pairs(each.pairs)) for name, each in features.items()}
        return self._add_repeats(Retrieved(search.multiply(user_vectors, columns.items), features, columns), query)

    def _add_repeats(self, retrieved: Retrieved, query: Query) -> Retrieved:
        if self._repeats is None:
            return retrieved
        products, columns = retrieved.products, retrieved.columns
        bias = columns.select(self._masked_bias.numpy())
        if columns.log_weights is None:
            totals = [logsumexp_rows(tile + torch.from_numpy(bias)) for tile in split_into_tiles(products)]
        else:
            totals = [logsumexp_rows(products + torch.from_numpy(bias + columns.log_weights))]
        retrieved = retrieved._replace(shift=self._log_items - np.concatenate(totals))
        repeats = self._repeats.candidates(query)
        pairs = columns.locate_pairs(repeats["count"].pairs)
        values = np.array([repeats[name].values for name in Repeats.features])
        inputs = join_repeat_inputs(torch.from_numpy(values), torch.from_numpy(self.features(retrieved, pairs)))
        return retrieved._replace(repeat_pairs=pairs, repeat_inputs=inputs)

    def features(self, retrieved: Retrieved, pairs: Array) -> Array:
        """[the blend's linear features, pairs], for any pairs."""
        products = retrieved.products.numpy()
        user, column = np.divmod(pairs, products.shape[1])
        item = retrieved.columns.to_items(column)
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
        """[users, columns]. With `overwrite`, the scores take the place of the retrieved products."""
        products, columns = retrieved.products.numpy(), retrieved.columns
        values = np.multiply(products, self._weights[NETWORK], out=products if overwrite else None)
        if retrieved.period is None:
            values += columns.select(self._item_scores.numpy())
        else:
            values += self._item_scores_by_period.numpy()[retrieved.period]
        columns.mask_others(values)
        scores = torch.from_numpy(values)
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


def _compute_keys(model: Model, vectors: Tensor, *, by_item: bool = False) -> tuple[Tensor, Tensor]:
    """The keys as [width, items], which one user reads sooner than the transpose; and the biases.

    With `by_item` they are stored as the transpose, from which a few items' keys are gathered sooner.
    """
    items = torch.arange(len(vectors), device=vectors.device)
    first_key, _ = model.keys(items[:1], vectors[:1])
    width = first_key.shape[1]
    keys = vectors.new_empty(len(items), width).T if by_item else vectors.new_empty(width, len(items))
    bias = torch.empty(len(items))
    for start in range(0, len(items), KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        keys.T[block], bias[block] = model.keys(items[block], vectors[block])
    return keys, bias
