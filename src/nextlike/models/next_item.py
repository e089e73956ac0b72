"""What the next-item baselines share: a plain MLP like head, since FAT-Rec's paper scores them on liking."""

from typing import Any

import torch
from torch import Tensor

from nextlike.data.batch import NO_HISTORY, Candidates, History
from nextlike.models.base import LIKE, NEXT, Sizes, State
from nextlike.models.like_head import LikeHead, compute_taste
from nextlike.models.sequence import SequenceModel


class NextItemModel(SequenceModel):
    """The base of causal sequence models, which predict next items and likes. A subclass implements `encode_steps`.

    Args:
        settings: An instance of the class's own `Settings`.
        sizes: The shape of the data.

    Example:
        >>> class RunningSum(NextItemModel):
        ...     def encode_steps(self, steps):
        ...         return steps.cumsum(1)
    """

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        if LIKE in self.learns:
            self.head = LikeHead(settings.width, sizes, self.head_settings(), trains_items=NEXT not in self.learns)

    def head_settings(self) -> Any:
        """Return ARFM's settings for the like head, or None for an MLP."""
        return None

    def encode_steps(self, steps: Tensor) -> Tensor:
        """Turn embedded baskets into states, both [rows, steps, width]. No step may see a later one."""
        raise NotImplementedError

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        return State(steps, self.encode_steps(steps), history)

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        return self.head(state, candidates, vectors)

    def user_state(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        taste = [compute_taste(state.history, vectors)[slot]] if LIKE in self.learns else []
        return torch.cat([state.outputs.flatten(0, 1)[slot], *taste], dim=1)

    def from_user_state(self, user_state: Tensor) -> State:
        width = self.settings.width
        outputs = user_state[:, None, :width]
        return State(outputs, outputs, NO_HISTORY, taste=user_state[:, width:])
