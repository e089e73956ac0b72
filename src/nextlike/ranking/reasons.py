"""Which items are alike, and which of a user's items lie behind a score."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.ranking import selection
from nextlike.ranking.chunking import EVENTS_AT_ONCE, rows_at_once
from nextlike.ranking.ranker import Ranker

ITEMS_TRIED = 200  # the user's latest


@torch.inference_mode()
def similar(ranker: Ranker, items: Array, k: int) -> list[Array]:
    """Each neighbour's row in `items`, rank, code and cosine."""
    vectors, closed = ranker.vectors, torch.from_numpy(~ranker.recommendable)
    lengths = vectors.norm(dim=1).clamp_(min=1e-12)
    parts, size = [], rows_at_once(len(vectors))
    for start in range(0, max(len(items), 1), size):
        asked = items[start : start + size]
        cosines = (vectors[asked] / lengths[asked, None] @ vectors.T).div_(lengths).masked_fill_(closed, -torch.inf)
        cosines[np.arange(len(asked)), asked] = -torch.inf
        row, rank, item = selection.top(cosines, k)
        parts.append((start + row, rank, item, cosines.numpy()[row, item]))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@torch.inference_mode()
def reasons(ranker: Ranker, person: Histories, item: int, k: int) -> tuple[Array, Array]:
    """The items of one user's history whose removal lowers `item`'s score most, and by how much."""
    history = person.events.item[person.events.in_history][::-1]
    tried = history[np.sort(np.unique(history, return_index=True)[1])][:ITEMS_TRIED]
    removed = np.append(tried, -1)  # the last copy of the user loses nothing
    # Every copy masks the whole history, or a removed item would come back as a rival.
    masked = np.setdiff1d(history, [item]) if ranker.seen_policy() == "exclude" else np.zeros(0, np.int64)
    scores = np.empty(len(removed), np.float32)
    size = min(rows_at_once(len(ranker.vectors)), EVENTS_AT_ONCE // (len(history) + 1) + 1, 64)
    for start in range(0, len(removed), size):
        gone = removed[start : start + size]
        copies = person.select(np.zeros(len(gone), np.int64))
        copies = replace(copies, events=copies.events[copies.events.item != gone[copies.events.user]])
        logits: Tensor = ranker.scores(ranker.read(copies))
        logits[:, masked] = -torch.inf
        scores[start : start + size] = logits.numpy()[:, item] - selection.log_total(logits)
    effect = scores[-1] - scores[:-1]
    strongest = np.argsort(-effect, kind="stable")[: min(k, np.count_nonzero(effect > 0))]
    return tried[strongest], effect[strongest]
