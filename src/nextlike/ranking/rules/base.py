"""The interface of a re-ranking rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.columns import Candidates
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query

NO_ITEMS = np.zeros(0, np.int64)


class RuleContext(NamedTuple):
    """What a rule may ask of the model while it reads its option."""

    has_like: bool
    item_column: Callable[[str], Array]  # a column of the item features: the text, or None, for each item code
    orders_by_like: bool = False  # whether its default order uses the like
    tail_by_activity: bool = False  # its setting of that name


class Reranker(ABC):
    """Changes the order of a list, and not its scores."""

    # Evaluation holds the baselines to a constraint too, but not to a rule that tunes the model's own scores.
    applies_to_baselines: ClassVar[bool] = True

    @abstractmethod
    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        """The new sort keys, which may be written over the old ones.

        Args:
            sort_keys: [users, items]. The highest is listed first. Minus infinity is never listed, and must stay so.
            query: The users' histories and filters.
            scorer: The model or baseline whose scores the keys started from.
        """

    def list_favoured(self) -> Array | None:
        """The items that it may lift from far down, which then join an index's candidates. None ranks every item."""
        return None

    def for_columns(self, columns: Candidates) -> Self:
        """The rule for sort keys with these columns, in place of one for each item. It needs `list_favoured`.

        The query's events and the scorer's `likes` then go by columns too, but not its `item_counts`.
        """
        return self


class Rule(Reranker):
    """A re-ranker with an option of its own. Subclass it, and add the class to `RULES`."""

    option: ClassVar[str]  # the keyword of `recommend` and `evaluate` that switches it on

    @classmethod
    @abstractmethod
    def from_option(cls, value: Any, context: RuleContext) -> Self | None:
        """The rule for the option's value, or None if that changes nothing. A bad value raises `NextlikeError`."""
