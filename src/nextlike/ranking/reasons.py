"""Which of a user's items lie behind a score."""

from dataclasses import replace

import numpy as np
import torch

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.ranking.chunking import EVENTS_AT_ONCE, choose_chunk_size
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.selection import logsumexp_rows
from nextlike.runtime.cancellation import check_cancelled

ITEMS_TRIED = 200  # the user's latest
EVENTS_READ = 10_000  # likewise. Each item tried costs a pass over them, and older ones hardly change an effect.
COPIES_AT_ONCE = 64
NO_ITEM = -1


@torch.inference_mode()
def reasons(ranker: Ranker, user: Histories, item: int, k: int) -> tuple[Array, Array]:
    """The k items of one user's history whose removal lowers `item`'s score most, and by how much."""
    latest_first = user.events.item[user.events.in_history][::-1]
    user = user.where(slice(-EVENTS_READ, None))
    recent_items = user.events.item[user.events.in_history][::-1]
    _, first_positions = np.unique(recent_items, return_index=True)
    tried = recent_items[np.sort(first_positions)][:ITEMS_TRIED]
    removed = np.append(tried, NO_ITEM)  # an item for each copy of the user; the last copy is whole

    # Every copy masks the whole history, or a removed item would come back as a competitor.
    masked = np.setdiff1d(latest_first, [item]) if ranker.default_seen == "exclude" else np.zeros(0, np.int64)
    size = min(choose_chunk_size(len(ranker.vectors)), EVENTS_AT_ONCE // (len(user.events) + 1) + 1, COPIES_AT_ONCE)
    log_probability = np.empty(len(removed), np.float32)
    for start in range(0, len(removed), size):
        check_cancelled()
        chunk = slice(start, start + size)
        scores = ranker.score(ranker.encode(_copy_without(user, removed[chunk])))
        scores[:, masked] = -torch.inf
        log_probability[chunk] = scores.numpy()[:, item] - logsumexp_rows(scores)

    effect = log_probability[-1] - log_probability[:-1]
    count = min(k, np.count_nonzero(effect > 0))
    strongest = np.argsort(-effect, kind="stable")[:count]
    return tried[strongest], effect[strongest]


def _copy_without(user: Histories, items: Array) -> Histories:
    """A copy of the user for each of the `items`, with that item's events left out."""
    copies = user.select(np.zeros(len(items), np.int64))
    kept = copies.events.item != items[copies.events.user]
    return replace(copies, events=copies.events[kept])
