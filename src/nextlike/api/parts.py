"""A fitted model's parts."""

from typing import NamedTuple

from nextlike.api.policies import Policy, get_policy
from nextlike.data.fields import Fields
from nextlike.data.histories import Histories
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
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

    def dataset(self) -> Dataset:
        """The data that the model holds."""
        model = self.ranker.model
        items = Fields(model.item_tokens.numpy(), model.item_weights.numpy(), model.sizes.item_fields)
        return Dataset(self.preprocessor, self.histories.events, items, self.histories.fields, [])
