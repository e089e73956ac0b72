"""Item features as vectors whose products are similarities, and each item's most similar items."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.data.cooccurrence import keep_strongest, split_by_size
from nextlike.data.fields import Array, Fields

NEIGHBOURS = 50
FEWEST_NEIGHBOURS = 5
MOST_ENTRIES = 8_000_000  # of the graph
PAIRS_AN_ITEM = 2_000  # the search compares about this many, the commonest tokens being left out
MOST_PAIRS = 200_000_000
PAIRS_AT_ONCE = 2_000_000
HASHES = 24  # of a dense vector
ITEMS_A_HASH = 30


class ContentVectors(NamedTuple):
    """Every column is a sparse vector of unit length, or 0, and a number is a position from 0 to 1."""

    tokens: Array  # [items, slots]
    weights: Array  # [items, slots]
    token_count: int
    columns: dict[int, slice]  # the slots of each column that is no number, by its place among the item features
    positions: dict[int, Array]  # [items] for each number or date: its quantile, or NaN

    @classmethod
    def of(cls, fields: Fields) -> Self:
        tokens, weights, columns, positions = [], [], {}, {}
        start = kept = 0
        for column, slots in enumerate(fields.layout.slots):
            own_tokens, own_weights = fields.tokens[:, start : start + slots], fields.weights[:, start : start + slots]
            start += slots
            position = _find_position(own_tokens, own_weights, fields.layout.scales)
            if position is not None:
                positions[column] = position
                continue
            if not _is_dense(own_weights):
                own_weights = _weigh_by_rarity(own_tokens, own_weights != 0)
            tokens.append(own_tokens)
            weights.append(own_weights / np.maximum(np.linalg.norm(own_weights, axis=1, keepdims=True), 1e-9))
            columns[column] = slice(kept, kept + slots)
            kept += slots
        all_tokens = np.hstack([fields.tokens[:, :0], *tokens])
        all_weights = np.hstack([fields.weights[:, :0], *weights], dtype=np.float32)
        return cls(all_tokens, all_weights, fields.layout.tokens, columns, positions)


def _find_position(tokens: Array, weights: Array, scales: tuple[tuple[int, int], ...]) -> Array | None:
    """Each item's place among the column's quantiles, which its first two slots share. None for another column."""
    for first, count in scales:
        on_scale = (tokens[:, 0] >= first) & (tokens[:, 0] < first + count) & weights.any(axis=1)
        if on_scale.any():
            quantile = ((tokens[:, :2] - first) * weights[:, :2]).sum(1) / max(count - 1, 1)
            return np.where(on_scale, quantile, np.nan).astype(np.float32)
    return None


def _is_dense(weights: Array) -> bool:
    """Whether the weights are an embedding's coordinates, which are centred. All others are positive."""
    return bool((weights < 0).any())


def _weigh_by_rarity(tokens: Array, present: Array) -> Array:
    """Inverse document frequency."""
    frequency = np.bincount(tokens[present], minlength=tokens.max() + 1)
    return np.log(len(tokens) / np.maximum(frequency, 1), dtype=np.float32)[tokens] * present


def find_similar_items(vectors: ContentVectors) -> sparse.csr_array:
    """[items, items]: each item's nearest others by their rarer tokens, in time linear in the items."""
    items = len(vectors.tokens)
    blocks = [_to_matrix(vectors.tokens[:, own], vectors.weights[:, own]) for own in vectors.columns.values()]
    if not blocks:
        return sparse.csr_array((items, items), dtype=np.float32)
    matrix = sparse.hstack(blocks, format="csr")

    frequency = np.bincount(matrix.indices, minlength=matrix.shape[1])
    ascending = np.sort(frequency)
    affordable = np.square(ascending).cumsum() <= min(PAIRS_AN_ITEM * items, MOST_PAIRS)
    too_common = np.append(ascending[~affordable], items + 1)[0]
    matrix.data *= frequency[matrix.indices] < too_common
    matrix.eliminate_zeros()

    by_token = matrix.T.tocsr()
    pairs = matrix.astype(bool) @ frequency
    count = int(np.clip(MOST_ENTRIES // items, FEWEST_NEIGHBOURS, NEIGHBOURS))
    ranges = split_by_size(pairs, PAIRS_AT_ONCE)
    graph = sparse.vstack([keep_strongest(matrix[a:b] @ by_token, a, count) for a, b in ranges], format="csr")
    graph.data **= 2  # a near copy should count for more than several loose matches
    return graph


def _to_matrix(tokens: Array, weights: Array) -> sparse.csr_array:
    """One column as [items, tokens]."""
    if _is_dense(weights):
        tokens, weights = _hash_vectors(weights)
    item, slot = weights.nonzero()
    coordinates = (item.astype(np.int32), tokens[item, slot].astype(np.int32))
    return sparse.csr_array((weights[item, slot], coordinates), shape=(len(tokens), tokens.max() + 1))


def _hash_vectors(vectors: Array) -> tuple[Array, Array]:
    """Tokens from the signs of random projections: the smaller the angle of two vectors, the more they share."""
    bits = max(int(np.log2(len(vectors) / ITEMS_A_HASH + 1)), 1)
    rng = np.random.default_rng(0)
    tokens = np.empty((len(vectors), HASHES), np.int32)
    for table in range(HASHES):
        signs = vectors @ rng.standard_normal((vectors.shape[1], bits), np.float32) > 0
        tokens[:, table] = signs @ 2 ** np.arange(bits) + table * 2**bits
    is_given = vectors.any(axis=1, keepdims=True)
    return tokens, np.broadcast_to(is_given * np.float32(HASHES**-0.5), tokens.shape)
