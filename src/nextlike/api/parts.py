"""A fitted model's parts, and how they are built again around other data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from nextlike.api.problem import Problem
from nextlike.api.training_data import TrainingData
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.statistics import Statistics
from nextlike.errors import NextlikeError
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.layers.embeddings import IdEmbedding
from nextlike.models.base import Model, Sizes, is_user_tensor
from nextlike.models.ensemble import build_model
from nextlike.ranking.ranker import Ranker


class Parts(NamedTuple):
    preprocessor: Preprocessor
    histories: Histories
    ranker: Ranker

    @property
    def has_histories(self) -> bool:
        """False if it was saved without them. A table with no user column has none to lose."""
        has_users = len(self.preprocessor.users) > 1 or self.ranker.model.sizes.users == 1
        return has_users and (self.preprocessor.is_table or len(self.histories.events) > 0)

    def dataset(self) -> Dataset:
        model = self.ranker.model
        items = Fields(model.item_tokens.numpy(), model.item_weights.numpy(), model.sizes.item_fields)
        return Dataset(self.preprocessor, self.histories.events, items, self.histories.fields, [])


class Rebuilt:
    """A copy of the network with a row for each id of `dataset`, and that data's counts. The original is untouched.

    A user keeps their row for good, and a forgotten one leaves it blank, since weights may be hashed by its number.
    `Sizes.events` stays the fit's, since layers may be sized by it.
    """

    def __init__(self, parts: Parts, dataset: Dataset, staying: Array, rng: np.random.Generator) -> None:
        """`staying` says which of the named users of `parts` are in `dataset`, where they come first."""
        earlier, preprocessor, sizes = parts.ranker, dataset.preprocessor, parts.ranker.model.sizes
        if (sizes.users > 1, sizes.items > 1) != (len(preprocessor.users) > 1, len(preprocessor.items) > 1):
            raise NextlikeError("The model was fitted with no user or no item, and has no place for one. Fit it again.")
        kept = parts.histories.codes[: len(parts.preprocessor.users)][staying]
        rows = np.append(kept, sizes.users + np.arange(len(preprocessor.users) - len(kept))).astype(np.int32)
        sizes = replace(sizes, users=sizes.users + len(rows) - len(kept), items=len(preprocessor.items))
        self.earlier, self.problem = earlier, Problem.of(dataset, rows)
        self.share = len(dataset.events) / (sizes.events + len(dataset.events))  # of a table's rows, the new ones'

        kind = type(earlier.model.members[0])
        view, statistics, signals = TrainingData.of(
            self.problem, EventView(self.problem.histories), kind, earlier.signals
        )
        statistics = replace(statistics, user_counts=_placed(statistics.user_counts, rows, sizes.users))
        if preprocessor.is_table:
            statistics = _added(earlier.statistics, kept, statistics, self.share)
        self.counted, self.model = TrainingData(view, statistics, signals), _resized(earlier.model, sizes, kept)
        self.model.describe_items(dataset.item_fields)
        self.counted.show(self.model, rng)

    def parts(self, preprocessor: Preprocessor) -> Parts:
        histories = self.problem.histories.where(slice(0)) if preprocessor.is_table else self.problem.histories
        return Parts(
            preprocessor, histories, self.counted.ranker(self.model.cpu(), self.earlier.blend, self.earlier.calibration)
        )


def _placed(counts: Array, rows: Array, size: int) -> Array:
    return np.bincount(rows, counts, size).astype(counts.dtype)


def _added(earlier: Statistics, kept: Array, later: Statistics, share: float) -> Statistics:
    """A table keeps no rows to count again, so the later rows' counts are added to the earlier ones."""
    items = later.item_counts + np.pad(earlier.item_counts, (0, len(later.item_counts) - len(earlier.item_counts)))
    users = later.user_counts + _placed(earlier.user_counts[kept], kept, len(later.user_counts))
    typical = earlier.typical + share * (later.typical - earlier.typical)
    return replace(later, item_counts=items, user_counts=users, typical=typical)


@torch.no_grad()
def _resized(model: Model, sizes: Sizes, kept: Array) -> Model:
    resized = build_model(type(model.members[0]), model.settings, sizes)
    weights, forgotten = model.state_dict(), np.delete(np.arange(model.sizes.users), kept)
    for name, tensor in resized.state_dict().items():
        tensor[tuple(map(slice, weights[name].shape))] = weights[name]
        if is_user_tensor(name):
            tensor[torch.from_numpy(forgotten)] = 0
    for ids in resized.modules():
        if isinstance(ids, IdEmbedding):  # an id that gets its first events starts as the "unknown" that stood for it
            ids.weight[~ids.known] = ids.weight[0].clone()
    return resized.eval()
