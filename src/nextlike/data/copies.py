"""Which rows of a table are copies of others. A split keeps them together, or it would test on what it trained on.

Equal rows need not be copies: a table of three yes/no columns has only eight different ones, and each is a draw of
its own. So they count as copies only where chance does not explain them, and their labels agree as well.
"""

from collections.abc import Iterator

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array

ROW_ID_SHARE = 0.99  # a column with this share of distinct values says nothing about which rows are copies
MOST_COPIES = 0.01  # of the rows; a larger group is a kind of row, and not one row copied
FEW_COPIES = 3  # never too many, however small the table
MOST_DISAGREEMENT = 0.25  # between the labels of copies, as a share of that between any two rows
SAMPLED_ROWS = 100_000  # that tell how common a value is
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_originals(events: Events) -> Array:
    """For each row, the earliest row that it is a copy of, or else itself."""
    rows = np.arange(len(events))
    sample = np.random.default_rng(0).permutation(rows)[:SAMPLED_ROWS]
    original = _find_first_equal(events, sample)
    group_size = np.bincount(original)[original]
    is_small_group = group_size <= max(FEW_COPIES, MOST_COPIES * len(events))
    repeated = rows[(original != rows) & is_small_group]
    if not len(repeated):
        return rows
    copies = repeated[_expect_count(events, repeated, sample) < 1]
    if _labels_agree(events.label, copies, original[copies]):
        rows[copies] = original[copies]
    return rows


def _find_first_equal(events: Events, sample: Array) -> Array:
    """For each row, the earliest one with the same features."""
    row_hash = np.zeros(len(events), np.uint64)
    for column in _hash_columns(events, sample):
        row_hash = _mix(row_hash, column)
    by_time = np.argsort(events.time, kind="stable")
    _, first, group = np.unique(row_hash[by_time], return_index=True, return_inverse=True)
    original = np.empty(len(events), np.int64)
    original[by_time] = by_time[first[group]]
    return original


def _expect_count(events: Events, rows: Array, sample: Array) -> Array:
    """How often each of these rows would occur in the table if its columns were independent."""
    expected = np.full(len(rows), float(len(events)))
    for column in _hash_columns(events, sample):
        values = np.sort(column[sample])
        count = values.searchsorted(column[rows], "right") - values.searchsorted(column[rows], "left")
        expected *= np.maximum(count, 1) / len(sample)
    return expected


def _labels_agree(label: Array, copies: Array, originals: Array) -> bool:
    """Decide for the whole table. If only agreeing rows were joined, the split would part just the disagreeing ones."""
    both_labelled = (label[copies] >= 0) & (label[originals] >= 0)
    if not both_labelled.any():
        return False
    disagreement = np.mean((label[copies] != label[originals])[both_labelled])
    rate = label[label >= 0].mean()
    return bool(disagreement <= MOST_DISAGREEMENT * 2 * rate * (1 - rate))


def _hash_columns(events: Events, sample: Array) -> Iterator[Array]:
    """One integer a row for each column that a model reads, but for row ids."""
    for column in _hash_all_columns(events):
        is_row_id = _is_distinct(column[sample]) and _is_distinct(column)  # the sample spares most columns a sort
        if not is_row_id:
            yield column


def _hash_all_columns(events: Events) -> Iterator[Array]:
    yield events.user
    yield events.item
    context, start = events.context, 0
    for slots in context.layout.slots:
        column = np.zeros(len(events), np.uint64)
        for slot in range(start, start + slots):
            column = _mix(column, context.tokens[:, slot])
            column = _mix(column, context.weights[:, slot].view(np.uint32))
        start += slots
        yield column


def _is_distinct(values: Array) -> bool:
    ordered = np.sort(values)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    return bool(distinct >= ROW_ID_SHARE * len(values))


def _mix(hashes: Array, values: Array) -> Array:
    product = (hashes + values.astype(np.uint64)) * MULTIPLIER
    return product ^ (product >> np.uint64(32))
