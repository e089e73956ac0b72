"""Run the like head once for both the order of a list and its `like` column."""

from collections.abc import Callable

from nextlike.data.events import pack_pairs
from nextlike.data.fields import Array
from nextlike.ranking.scorer import Likes


class LikeCache:
    """Wraps a function of users and items. Pairs that were all in its latest call are answered from that."""

    def __init__(self, compute: Callable[[Array, Array], Likes]) -> None:
        self._compute = compute
        self._latest: tuple[Array, Likes] | None = None

    def __call__(self, user: Array, item: Array) -> Likes:
        pairs = pack_pairs(user, item)
        if self._latest is not None:
            known_pairs, likes = self._latest
            order = known_pairs.argsort()
            position = order.take(known_pairs.searchsorted(pairs, sorter=order), mode="clip")
            if (known_pairs[position] == pairs).all():
                return Likes(likes.logit[position], likes.dislike[position])
        likes = self._compute(user, item)
        if len(pairs):
            self._latest = pairs, likes
        return likes
