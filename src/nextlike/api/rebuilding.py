"""Rebuild a fitted model around other data, for `update` and `forget`."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from nextlike.api.parts import Parts
from nextlike.api.problem import Problem
from nextlike.api.recounting import recount, show_recounted
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.removal import keep_users
from nextlike.ingest.splicing import move_to_disk
from nextlike.layers.embeddings import IdEmbedding
from nextlike.models.base import Model, Sizes, is_user_tensor
from nextlike.models.ensemble import build_model
from nextlike.ranking.carts import CartModel


class RebuiltModel:
    """A copy of the network with a row for each id of a new dataset, and that dataset's counts.

    A user keeps their row for good, and a forgotten one leaves it blank, since weights may be hashed by its number.
    `Sizes.events` stays the fit's, since layers may be sized by it.

    Attributes:
        model: The resized network. The original is untouched.
        problem: The new dataset, in codes.
        training_data: Its events, statistics and signals.
        new_share: For a table, the new rows' share of all rows that the model has seen.
    """

    def __init__(self, parts: Parts, dataset: Dataset, staying: Array, rng: np.random.Generator) -> None:
        """`staying` says which of the named users of `parts` are in `dataset`, where they come first."""
        self._old_ranker = parts.ranker
        if dataset.events is not parts.histories.events:  # the old ones are needed only if this fails
            move_to_disk(parts.histories.events)
        old_model = parts.ranker.model
        old_sizes = old_model.sizes
        preprocessor = dataset.preprocessor
        if (old_sizes.users > 1, old_sizes.items > 1) != (len(preprocessor.users) > 1, len(preprocessor.items) > 1):
            raise NextlikeError("The model was fitted with no user or no item, and has no place for one. Fit it again.")

        kept_rows = parts.histories.codes[: len(parts.preprocessor.users)][staying]
        new_rows = old_sizes.users + np.arange(len(preprocessor.users) - len(kept_rows))
        user_rows = np.append(kept_rows, new_rows).astype(np.int32)
        sizes = replace(old_sizes, users=old_sizes.users + len(new_rows), items=len(preprocessor.items))
        self.problem = replace(Problem.of(dataset, user_rows), repeat_share=float(sizes.repeats))  # as the fit decided
        self.new_share = len(dataset.events) / (sizes.events + len(dataset.events))

        data = recount(parts, self.problem).count_combinations(parts.ranker.statistics.combinations)
        user_counts = _scatter_counts(data.statistics.user_counts, user_rows, sizes.users)
        statistics = replace(data.statistics, user_counts=user_counts)
        statistics = parts.policy.update_statistics(parts.ranker.statistics, statistics, kept_rows, self.new_share)
        self.training_data = data._replace(statistics=statistics)

        self.model = _resize_model(old_model, sizes, kept_rows)
        self.model.describe_items(dataset.item_fields)
        show_recounted(self.training_data, self.model, parts.ranker.statistics.item_counts, rng)

    def to_parts(self, preprocessor: Preprocessor) -> Parts:
        histories = self.problem.policy.select_stored(self.problem.histories)
        old = self._old_ranker
        like_stack = self.training_data.recount_like_stack(old.like_stack, self.problem)
        ranker = self.training_data.ranker(self.model.cpu(), old.blend, old.calibration, like_stack)
        if old.carts is not None:
            view, items = self.training_data.view, self.model.sizes.items
            carts = CartModel.count(view, items, calendar=self.problem.calendar).with_weights(old.carts.weights)
            ranker = replace(ranker, carts=carts)
        return Parts(preprocessor, histories, ranker.with_index(earlier=old))


def rebuild_without_users(parts: Parts, dataset: Dataset, keep: Array, forgotten: ForgottenUsers) -> Parts:
    """The parts for the users of `dataset` that are in the mask `keep`, with this list of forgotten users."""
    dataset = keep_users(replace(dataset, preprocessor=dataset.preprocessor.with_forgotten(forgotten)), keep)
    if len(dataset.preprocessor.users) == 1 or parts.policy.has_lost_events(dataset.events):
        raise NextlikeError("That would leave the model with nobody. Delete it, or save it with histories=False.")
    staying = keep[: len(parts.preprocessor.users)]
    rebuilt = RebuiltModel(parts, dataset, staying, rng=np.random.default_rng(0))
    return rebuilt.to_parts(dataset.preprocessor)


def anonymise_record(record: dict[str, Any]) -> dict[str, Any]:
    """The record of a fit without its guess about ids, which quotes one."""
    guesses = [line for line in record["guesses"] if not line.startswith("ids ")]
    return record | {"guesses": guesses}


def _scatter_counts(counts: Array, rows: Array, size: int) -> Array:
    """An array of `size` with each count at its row, and zeros elsewhere."""
    return np.bincount(rows, counts, size).astype(counts.dtype)


@torch.no_grad()
def _resize_model(model: Model, sizes: Sizes, kept_rows: Array) -> Model:
    """Copy the weights into a larger network, and blank the rows of users who are not kept."""
    resized = build_model(type(model.members[0]), model.settings, sizes)
    old_weights = model.state_dict()
    forgotten_rows = torch.from_numpy(np.delete(np.arange(model.sizes.users), kept_rows))
    for name, tensor in resized.state_dict().items():
        old_region = tuple(slice(length) for length in old_weights[name].shape)
        tensor[old_region] = old_weights[name]
        if is_user_tensor(name, old_weights[name].shape, model.sizes):
            tensor[forgotten_rows] = 0
    for module in resized.modules():
        if isinstance(module, IdEmbedding):
            # An id that gets its first events starts from the unknown id's vector, which stood for it until now.
            module.weight[~module.known] = module.weight[0].clone()
    return resized.eval()
