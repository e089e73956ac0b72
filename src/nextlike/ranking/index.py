"""The index of a large catalogue: the items in clusters by the direction of their vectors, and a search of those."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array

ITEMS_A_CLUSTER = 100
MOST_CLUSTERS = 4096
TRAINING_ITEMS = 32  # for each cluster
ROUNDS = 4
SAME_DIRECTION = 0.99  # the least cosine of a vector with its former self
ROWS_AT_ONCE = 512  # of a table of vectors: they stay in the cache between their copy and their product
BLOCK = 16  # items


def build_clusters(vectors: Tensor) -> Array:
    """Each item's cluster, by spherical k-means on a sample."""
    count = _count_clusters(len(vectors))
    drawn = np.random.default_rng(0).permutation(len(vectors))[: TRAINING_ITEMS * count]
    directions = nn.functional.normalize(vectors[drawn])
    centres = directions[:count]
    for _ in range(ROUNDS):
        centres = _find_centres(directions, _assign(directions, centres))
    return _assign(vectors, centres)


def update_clusters(clusters: Array, old_vectors: Tensor, vectors: Tensor) -> Array:
    """The clusters for a model's new `vectors`. Only the items that are new or have turned are placed again."""
    if clusters.max() < _count_clusters(len(vectors)) // 2:
        return build_clusters(vectors)
    kept = vectors[: len(clusters)]
    lengths = old_vectors.norm(dim=1) * kept.norm(dim=1)
    has_turned = np.vecdot(old_vectors.numpy(), kept.numpy()) < SAME_DIRECTION * lengths.numpy()
    moving = np.append(np.flatnonzero(has_turned), np.arange(len(clusters), len(vectors)))
    updated = np.zeros(len(vectors), np.int32)
    updated[: len(clusters)] = clusters
    if len(moving):
        updated[moving] = _assign(vectors[moving], _find_centres(kept, clusters))
    return updated


def are_valid_clusters(clusters: Array, items: int) -> bool:
    return clusters.shape == (items,) and bool(0 <= clusters.min() <= clusters.max() < MOST_CLUSTERS)


def _count_clusters(items: int) -> int:
    return min(items // ITEMS_A_CLUSTER + 1, MOST_CLUSTERS)


def _assign(vectors: Tensor, centres: Tensor) -> Array:
    nearest = [(rows @ centres.T).numpy().argmax(1) for rows in vectors.split(ROWS_AT_ONCE)]
    return np.concatenate(nearest, dtype=np.int32)


def _find_centres(vectors: Tensor, clusters: Array) -> Tensor:
    """[clusters, width]: the mean directions."""
    scales = 1 / vectors.norm(dim=1).clamp(min=1e-12)
    return nn.functional.normalize(torch.from_numpy(_sum_by_cluster(vectors.numpy(), clusters, scales.numpy())))


def _sum_by_cluster(vectors: Array, clusters: Array, weights: Array) -> Array:
    members = sparse.csc_array((weights, clusters, np.arange(len(clusters) + 1)), (clusters.max() + 1, len(clusters)))
    return np.asarray(members @ vectors, np.float32)


class IndexSearch:
    """Finds the items whose key's product with a query, plus their own score, is likely to be high.

    Each cluster is cut into blocks of items of similar score. A block is judged by its best score and the cluster's
    mean key, so a popular item is found from further away than a rare one.

    Args:
        clusters: [items].
        keys: [items, width].
        item_scores: [items]. An item with minus infinity is never found.
        scales: [items]: factors of the keys, if they have any.

    Attributes:
        order: The items that can be found, by cluster and then by falling score.
    """

    def __init__(self, clusters: Array, keys: Array, item_scores: Array, scales: Array | None = None) -> None:
        self._keys = keys
        is_listed = item_scores > -np.inf
        sizes = np.bincount(clusters[is_listed], minlength=clusters.max() + 1)
        weights = is_listed / sizes.clip(min=1)[clusters] * (1 if scales is None else scales)
        self._means = torch.from_numpy(_sum_by_cluster(keys, clusters, weights.astype(np.float32)))

        by_score = np.argsort(-item_scores, kind="stable")[: sizes.sum()]
        self.order = by_score[np.argsort(clusters[by_score].astype(np.uint16), kind="stable")]
        block_counts = -(-sizes // BLOCK)
        padding = block_counts * BLOCK - sizes
        self._blocks = np.full((block_counts.sum(), BLOCK), UNKNOWN, np.int32)
        self._blocks.flat[np.arange(len(self.order)) + (np.cumsum(padding) - padding).repeat(sizes)] = self.order
        self._block_counts = block_counts
        self._block_scores = item_scores[self._blocks[:, 0]]

    def find(self, queries: Tensor, count: int) -> tuple[Array, Array]:
        """About `count` items for each of [users, width], as user * items + item: the likelier half, and the other."""
        near, far = [], []
        last = len(self._blocks) - 1
        cuts = [max(last - count // BLOCK, 0), max(last - count // BLOCK // 2, 0)]
        for user, query in enumerate(queries):  # one product for all would round by their number
            promise = torch.mv(self._means, query).numpy().repeat(self._block_counts)
            promise += self._block_scores
            best = promise.argpartition(cuts[0])[cuts[0] :]
            pairs = self._blocks[best[promise[best].argsort()]] + np.int64(user * len(self._keys))
            far.append(pairs[: cuts[1] - cuts[0]])
            near.append(pairs[cuts[1] - cuts[0] :])
        return np.concatenate(near, axis=None), np.concatenate(far, axis=None)

    def multiply(self, queries: Tensor, items: Array) -> Tensor:
        """[users, items]: the products of [users, width] with these items' keys."""
        starts = range(0, len(items), ROWS_AT_ONCE)
        parts = (self._keys.take(items[start : start + ROWS_AT_ONCE], axis=0) for start in starts)
        if len(queries) == 1:
            query = queries.numpy()[0]
            return torch.from_numpy(np.concatenate([keys.dot(query) for keys in parts])[None])
        return torch.cat([queries @ torch.from_numpy(keys).T for keys in parts], dim=1)
