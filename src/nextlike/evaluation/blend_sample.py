"""The user-item pairs that the blend is fitted on: a weighted sample that stands for the whole catalogue."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.evaluation.holdout import Holdout
from nextlike.ranking.blend import BlendInputs
from nextlike.ranking.chunking import split_into_tiles
from nextlike.ranking.filtering import mask_seen
from nextlike.ranking.network import EncodedUsers
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.selection import exp_, logsumexp_rows, top_k
from nextlike.runtime.random_streams import get_run_generator

HEAD = 200  # without repeats, the weights are fitted to order so many of each user's best items
NEGATIVES = 150  # items sampled for each user
LATER_BASKETS = 0.5  # the score is of the next basket, so each later one counts this much less


class BlendSample(NamedTuple):
    """Every user's held-out, own and top items, and a sample of the rest. One entry a pair, user after user."""

    linear: Tensor  # [linear features, pairs]
    is_repeat: Tensor
    repeat: Tensor  # [repeat inputs, repeats]
    log_weight: Tensor  # the log of how many items the pair stands for
    target_weight: Tensor  # 0 unless it is held out
    in_head: Tensor  # whether it is among the user's top items
    sizes: Tensor  # [users]: how many pairs each has

    @classmethod
    def concatenate(cls, chunks: list[Self]) -> Self:
        return cls._make(torch.cat(column, dim=-1) for column in zip(*chunks, strict=True))

    def to_inputs(self) -> BlendInputs:
        return BlendInputs(self.linear, self.is_repeat.nonzero().squeeze(1), self.repeat)


def weigh_targets(holdout: Holdout, *, ordered: bool) -> sparse.csr_array:
    """[listed users, items]: how much each held-out pair counts in training."""
    return holdout.weigh_wanted(LATER_BASKETS if ordered else 1)[:, : holdout.items]


def sample_pairs(ranker: Ranker, holdout: Holdout) -> BlendSample:
    """Sample by the scores of the ranker's present blend."""
    targets = weigh_targets(holdout, ordered=ranker.model.sizes.ordered)
    # Drawn here, so that the threads' order does not matter.
    offsets = torch.rand(len(holdout.listed), 1, generator=get_run_generator())

    def sample_chunk(users: Array, encoded: EncodedUsers) -> BlendSample:
        return _sample_chunk(ranker, encoded, targets[users].tocoo(), offsets[users])

    return BlendSample.concatenate(ranker.map_encoded(sample_chunk, holdout.listed, scored=True))


def _sample_chunk(ranker: Ranker, encoded: EncodedUsers, targets: sparse.coo_array, offsets: Tensor) -> BlendSample:
    retrieved = ranker.retrieve(encoded)
    scores = ranker.scoring.score(retrieved, overwrite=False)
    scores = mask_seen(scores, encoded.histories.events, ranker.default_seen)
    items, flat_scores = scores.shape[1], scores.view(-1).numpy()

    target_pairs = targets.row.astype(np.int64) * items + targets.col
    user, _, item = top_k(scores, 1 if ranker.repeats else HEAD)
    head_pairs = user * items + item
    certain = np.concatenate([target_pairs, retrieved.repeat_pairs, head_pairs])
    pairs, probability = _sample_negatives(scores, offsets, certain)

    def spread_over_pairs(chosen: Array, values: Array) -> Tensor:
        column = np.zeros(len(pairs), values.dtype)
        column[pairs.searchsorted(chosen)] = values
        return torch.from_numpy(column)

    listable_targets = flat_scores[target_pairs] > -np.inf
    listable_repeats = flat_scores[retrieved.repeat_pairs] > -np.inf
    sizes = np.bincount(pairs // items)
    return BlendSample(
        linear=torch.from_numpy(ranker.scoring.features(retrieved, pairs)),
        is_repeat=spread_over_pairs(retrieved.repeat_pairs[listable_repeats], np.array(True)),
        repeat=retrieved.repeat_inputs[:, torch.from_numpy(listable_repeats)],
        log_weight=torch.from_numpy(-np.log(probability)),
        target_weight=spread_over_pairs(target_pairs[listable_targets], targets.data[listable_targets]),
        in_head=spread_over_pairs(head_pairs, np.array(True)),
        sizes=torch.from_numpy(sizes[sizes > 0]),
    )


def _sample_negatives(scores: Tensor, offsets: Tensor, certain: Array) -> tuple[Array, Array]:
    """The `certain` pairs and a sample of the others, sorted and less the masked, with each one's chance to be drawn.

    Sampling is systematic: evenly spaced points on each row's cumulative probability, from a random offset.
    """
    items, flat_scores = scores.shape[1], scores.view(-1).numpy()
    totals = logsumexp_rows(scores)
    drawn, start = [certain], 0
    for tile in split_into_tiles(scores):
        rows = np.arange(start, start + len(tile))
        start += len(tile)
        cumulative = exp_(tile - torch.from_numpy(totals[rows, None])).cumsum_(1)
        points = (torch.arange(NEGATIVES) + offsets[rows]) / NEGATIVES
        item = torch.searchsorted(cumulative, points, right=True).numpy()
        drawn.append((rows[:, None] * items + item)[item < items])
    pairs = np.sort(np.concatenate(drawn))
    probability = np.minimum(NEGATIVES * np.exp(flat_scores[pairs] - totals[pairs // items]), 1)
    probability[pairs.searchsorted(certain)] = 1
    is_first = np.diff(pairs, prepend=-1) > 0
    kept = is_first & (flat_scores[pairs] > -np.inf)
    return pairs[kept], probability[kept]
