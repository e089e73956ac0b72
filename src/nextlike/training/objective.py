"""Every loss of a step, in one `forward`: DistributedDataParallel synchronises nothing else."""

from torch import Tensor, nn

from nextlike.data.batch import Batch, Negatives
from nextlike.layers.losses import like_loss, masked_mean, one_negative, sampled_softmax
from nextlike.models.base import LIKE, NEXT, Model, State


class Objective(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        """FAT-Rec's Eq. 7: the like loss plus alpha times the next-item loss, and whatever the model adds."""
        model = self.model
        vectors = model.item_vectors(batch.items)
        state = model.encode(batch.history, vectors) if batch.history else None
        losses = list(model.extra_losses(batch, state, vectors).values())
        if LIKE in model.learns:
            logits = model.like(state, batch.candidates, vectors)
            losses.append(model.loss_weight(model.settings, LIKE) * like_loss(logits, batch.label))
        if NEXT in model.learns and state and batch.negatives:
            losses.append(
                model.loss_weight(model.settings, NEXT) * self._next_item_loss(batch, batch.negatives, state, vectors)
            )
        return sum(losses[1:], losses[0])

    def _next_item_loss(self, batch: Batch, negatives: Negatives, state: State, vectors: Tensor) -> Tensor:
        queries = self.model.query(state).flatten(0, 1)
        keys, bias = self.model.keys(batch.items, vectors)
        slot, target = batch.candidates.slot, batch.target
        right = (queries.index_select(0, slot) * keys.index_select(0, target)).sum(1) + bias.index_select(0, target)
        drawn, drawn_bias = keys.index_select(0, negatives.vector), bias.index_select(0, negatives.vector)
        if self.model.settings.loss == "binary":
            losses = one_negative(right, queries.index_select(0, slot), drawn, drawn_bias)
        else:
            corrected = drawn_bias + negatives.log_weight  # the log-Q correction
            losses = sampled_softmax(right, slot, queries, drawn, corrected, negatives.excluded)
        return masked_mean(losses, batch.taken)
