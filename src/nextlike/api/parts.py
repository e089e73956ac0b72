"""A fitted model's parts."""

from dataclasses import replace
from typing import NamedTuple

from nextlike.api.policies import Policy, get_policy
from nextlike.data.fields import Fields
from nextlike.data.histories import EventView, Histories
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.order_keys import find_order_keys
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ranking.carts import CartModel
from nextlike.ranking.ranker import Ranker


class Parts(NamedTuple):
    preprocessor: Preprocessor
    histories: Histories
    ranker: Ranker

    @property
    def policy(self) -> Policy:
        return get_policy(self.preprocessor)

    @property
    def has_histories(self) -> bool:
        """False if it was saved without them. A table with no user column has none to lose."""
        has_users = len(self.preprocessor.users) > 1 or self.ranker.model.sizes.users == 1
        return has_users and not self.policy.has_lost_events(self.histories.events)

    def count_carts(self) -> Ranker:
        """The ranker with the counts that answer carts. If `fit` left them out, they come from the stored events."""
        preprocessor, histories, ranker = self
        if ranker.carts is not None or not len(histories.events):
            return ranker
        keys = find_order_keys(preprocessor, histories.events)
        items = ranker.model.sizes.items
        carts = CartModel.count(EventView(histories), items, calendar=preprocessor.calendar, order_keys=keys)
        return replace(ranker, carts=carts)

    def dataset(self) -> Dataset:
        """The data that the model holds."""
        model = self.ranker.model
        items = Fields(model.item_tokens.numpy(), model.item_weights.numpy(), model.sizes.item_fields)
        return Dataset(self.preprocessor, self.histories.events, items, self.histories.fields, [])
