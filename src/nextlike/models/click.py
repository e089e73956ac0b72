"""What BST, DIN and DIEN share: each candidate looks back over the steps before it, and an MLP gives the logit."""

from typing import Any

import torch
from torch import Tensor

from nextlike.data.batch import Candidates, History
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.data.timeline import USER_STATISTICS
from nextlike.layers.crossing import Activation, build_mlp, leaky_relu, relu
from nextlike.layers.dice import Dice
from nextlike.layers.normalization import normalize
from nextlike.models.base import Sizes, State
from nextlike.models.sequence import SequenceModel
from nextlike.specs.click import ClickSpec

ACTIVATIONS: dict[str, Activation] = {"dice": Dice, "relu": relu, "leaky-relu": leaky_relu}


class ClickModel(ClickSpec, SequenceModel):
    """The base of click models, which predict likes only. A subclass implements `summarize_history`.

    The papers' "other features" are the context columns and the statistics that every like head sees.

    Args:
        settings: An instance of the class's own `Settings`.
        sizes: The shape of the data.
        summary_width: The width of what `summarize_history` returns; by default the model's own.

    Example:
        >>> class LastBasket(ClickModel):
        ...     def summarize_history(self, state, slot, item):
        ...         return state.outputs.flatten(0, 1)[slot] * item
    """

    def __init__(self, settings: Any, sizes: Sizes, summary_width: int | None = None) -> None:
        super().__init__(settings, sizes)
        self.context = self.field_embedding(sizes.context, settings.width)
        self.embeds_user_features = not settings.user_in_head
        user_columns = self.user_features.columns if settings.user_in_head else 0
        fields = 1 + self.context.columns + user_columns
        inputs = (summary_width or settings.width) + fields * settings.width + ITEM_STATISTICS + USER_STATISTICS
        hidden = [int(size) for size in settings.mlp.split("-")]
        self.mlp = build_mlp([inputs, *hidden], out=1, activation=ACTIVATIONS[settings.activation])

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        return State(steps, steps, history)

    def look_back(self, state: State, slot: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `span` slots up to each candidate's, oldest first, and which exist; both [candidates, span]."""
        steps = state.outputs.shape[1]
        lag = torch.arange(min(self.settings.span, steps) - 1, -1, -1, device=slot.device)
        exists = lag <= (slot % steps)[:, None]
        return slot[:, None] - lag * exists, exists

    def summarize_history(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        """Return [candidates, summary_width]: the history as each candidate sees it.

        Args:
            state: The embedded histories.
            slot: Each candidate's last visible step, as an index into `state.outputs.flatten(0, 1)`.
            item: [candidates, width], the candidates' vectors.
        """
        raise NotImplementedError

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        assert state is not None
        item = normalize(vectors.index_select(0, candidates.vector), self.settings.width**0.5)
        others = [item, self.context(*candidates.context).flatten(1), candidates.statistics]
        if self.settings.user_in_head and self.user_features.columns:
            user = self.user_features(*state.history.user_fields).flatten(1)
            row = candidates.slot // state.outputs.shape[1]
            others.append(user.index_select(0, row))
        summary = self.summarize_history(state, candidates.slot, item)
        return self.mlp(torch.cat([summary, *others], dim=1)).squeeze(1)


def gather_slots(steps: Tensor, slots: Tensor) -> Tensor:
    """Pick vectors from [rows, steps, width] by slot, which is row * steps + step."""
    return steps.flatten(0, 1).index_select(0, slots.flatten()).unflatten(0, slots.shape)
