"""Work on many users, cut into pieces that fit the memory and the caches."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.runtime.thread_pool import MOST_THREADS, thread_pool

R = TypeVar("R")

MOST_USERS_AT_ONCE = 256
USERS_A_PRODUCT = 32  # with fewer, a matrix product waits for the keys to be read
SCORES_AT_ONCE = 3_000_000  # unless that is too few users
MOST_SCORES_AT_ONCE = 2**25
STEPS_AT_ONCE = 8192  # of histories, with their padding
EVENTS_AT_ONCE = 250_000
TILE = 2**19  # scores that stay in the cache from one pass over them to the next


def rows_at_once(items: int) -> int:
    """How many users to score against a catalogue together."""
    wanted = max(SCORES_AT_ONCE // items, USERS_A_PRODUCT)
    return max(min(wanted, MOST_SCORES_AT_ONCE // items, MOST_USERS_AT_ONCE), 1)


def blank_scores(users: int, items: int) -> Tensor:
    """NumPy asks for huge pages. With torch's small ones, the page faults take as long as the matrix product."""
    return torch.from_numpy(np.empty((users, items), np.float32))


def tiles(scores: Tensor) -> list[Tensor]:
    """Views of a few rows each."""
    rows = max(TILE // scores.shape[1], 1)
    return [scores] if len(scores) <= rows else list(scores.split(rows))


def in_chunks(
    answer: Callable[[Array, Histories], R],
    histories: Histories,
    users: Array | None = None,
    *,
    items: int = 1,
    window: int = 1,
) -> list[R]:
    """`answer` for a few of the `users` at a time, given their places among them and their cohort.

    `items` is how many scores it makes for each, and `window` how many steps it reads.
    """
    chosen = np.arange(len(histories)) if users is None else users

    @torch.inference_mode()
    def answered(places: Array) -> R:
        return answer(places, histories if len(histories) == len(places) == 1 else histories.select(chosen[places]))

    if len(chosen) == 1:
        return [answered(np.zeros(1, np.int64))]
    offsets = histories.events.offsets
    chunks = list(_chunks(offsets[chosen + 1] - offsets[chosen], rows_at_once(items), window))
    with thread_pool(min(len(chunks), MOST_THREADS)) as side_by_side:
        return list(side_by_side(answered, chunks))


def _chunks(lengths: Array, most: int, window: int) -> Iterator[Array]:
    """Users of like history length, so that little is padding. The longest come first, and the lanes end together."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]]) + 1
        size = max(min(most, STEPS_AT_ONCE // min(longest, window), EVENTS_AT_ONCE // longest), 1)
        yield order[:size]
        order = order[size:]
