"""Work on many users, cut into chunks that fit the memory and the caches."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.runtime.cancellation import check_cancelled
from nextlike.runtime.ordered_map import MOST_THREADS
from nextlike.runtime.thread_pool import thread_pool

R = TypeVar("R")

MOST_USERS_AT_ONCE = 256
FEWEST_USERS_AT_ONCE = 32  # with fewer, a matrix product waits for the item keys to be read
INDEXED_USERS_AT_ONCE = 12  # each is scored on the candidates of all
SCORES_AT_ONCE = 3_000_000  # unless that is too few users
MOST_SCORES_AT_ONCE = 2**24  # each thread holds up to three arrays of this size
STEPS_AT_ONCE = 8192  # of histories, with their padding
EVENTS_AT_ONCE = 250_000
TILE = 2**19  # scores that stay in the cache from one pass over them to the next


def choose_chunk_size(items: int, *, indexed: bool = False) -> int:
    """How many users to score together against a catalogue of this size."""
    preferred = INDEXED_USERS_AT_ONCE if indexed else max(SCORES_AT_ONCE // items, FEWEST_USERS_AT_ONCE)
    return max(min(preferred, MOST_SCORES_AT_ONCE // items, MOST_USERS_AT_ONCE), 1)


def allocate_scores(users: int, items: int) -> Tensor:
    """An empty [users, items]. NumPy asks for huge pages: with torch's, page faults take as long as the scoring."""
    return torch.from_numpy(np.empty((users, items), np.float32))


def split_into_tiles(scores: Tensor) -> list[Tensor]:
    """Views of a few rows each."""
    rows = max(TILE // scores.shape[1], 1)
    return [scores] if len(scores) <= rows else list(scores.split(rows))


def map_chunks(
    function: Callable[[Array, Histories], R],
    histories: Histories,
    users: Array | None = None,
    *,
    items: int = 1,
    window: int = 1,
    indexed: bool = False,
) -> list[R]:
    """Call `function(indices, histories)` on chunks of the users, in a thread pool.

    Args:
        function: Gets the chunk's indices into `users`, and its histories.
        histories: Everyone's histories.
        users: The rows of `histories` to work on. None means all.
        items: How many scores the function makes for each user.
        window: How many steps of each history it encodes.
        indexed: Whether it mostly scores only the candidates of an index.
    """
    chosen = np.arange(len(histories)) if users is None else users

    def run_chunk(indices: Array) -> R:
        check_cancelled()
        is_whole = len(histories) == len(indices) == 1
        with torch.inference_mode():
            return function(indices, histories if is_whole else histories.select(chosen[indices]))

    if len(chosen) == 1:
        return [run_chunk(np.zeros(1, np.int64))]
    offsets = histories.events.offsets
    lengths = offsets[chosen + 1] - offsets[chosen]
    chunks = list(_group_by_length(lengths, choose_chunk_size(items, indexed=indexed), window))
    with thread_pool(min(len(chunks), MOST_THREADS)) as parallel_map:
        return list(parallel_map(run_chunk, chunks))


def _group_by_length(lengths: Array, most_users: int, window: int) -> Iterator[Array]:
    """Users of similar history length, so that little is padding. The longest come first, so threads end together."""
    remaining = np.argsort(-lengths, kind="stable")
    while len(remaining):
        longest = int(lengths[remaining[0]]) + 1
        size = max(min(most_users, STEPS_AT_ONCE // min(longest, window), EVENTS_AT_ONCE // longest), 1)
        yield remaining[:size]
        remaining = remaining[size:]
