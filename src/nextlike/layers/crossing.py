"""Ways to cross fields: [rows, fields, width] in."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nextlike.layers.dropout import Dropout

USER_SIDE, ITEM_SIDE, NO_SIDE = 0, 1, 2
MOST_PAIRS = 300  # of columns; those of the first columns, the user and the item, come first
Activation = Callable[[int], nn.Module]  # from a layer's size


def pair_products(fields: Tensor) -> Tensor:
    """Each field's half of its products with all the others. Summed over fields, it is FM's sum over pairs."""
    return 0.5 * fields * (fields.sum(1, keepdim=True) - fields)


def relu(size: int) -> nn.Module:
    return nn.ReLU(inplace=True)


def hidden_layers(
    sizes: Sequence[int], dropout: float = 0.0, out: int | None = None, activation: Activation = relu
) -> nn.Sequential:
    """Layers through `sizes`, then a linear one to `out`."""
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes):
        layers += [nn.Linear(before, after), activation(after), *([Dropout(dropout)] if dropout else [])]
    return nn.Sequential(*layers, *([nn.Linear(sizes[-1], out)] if out else []))


class Arfm(nn.Module):
    """ARFM from fields to a logit. Every part keeps the fields' shape, so that Eq. 15 can add them."""

    sides: Tensor

    def __init__(
        self,
        sides: Sequence[int],
        width: int,
        hidden: Sequence[int],
        dropout: float,
        *,
        fm: bool,
        residual: bool,
        gate: bool,
        aging: str,
    ) -> None:
        super().__init__()
        size = len(sides) * width
        self.fm, self.residual, self.aging = fm, residual, aging
        self.hidden = hidden_layers([size, *hidden], dropout, size)
        self.gate = nn.Linear(size, size) if gate else None
        self.strength = nn.Parameter(torch.full((2,), -1.0)) if aging == "learned" else None
        self.out = nn.Linear(size, 1)
        self.register_buffer("sides", nn.functional.one_hot(torch.tensor(sides), 3).T[:2].float(), persistent=False)

    def forward(self, fields: Tensor, counts: Tensor) -> Tensor:
        """`counts` is [rows, 2]: user activity and item popularity, from 0 to 1."""
        mixed = self.hidden(fields.flatten(1)).view_as(fields)  # Eq. 9 to 11
        if self.fm:
            mixed = mixed + pair_products(fields)  # Eq. 8
        mixed = (mixed + fields if self.residual else mixed).relu()  # Eq. 15
        if self.gate is not None:
            mixed = mixed * self.gate(mixed.flatten(1)).sigmoid().view_as(mixed)
        if self.aging != "off":
            age = counts if self.strength is None else counts * self.strength.sigmoid()
            mixed = mixed * (1 - age @ self.sides)[..., None]  # Eq. 16
        return self.out(mixed.flatten(1)).squeeze(1)


class CrossProducts(nn.Module):
    """The wide half of Wide & Deep: a weight for each pair of values of two columns, found by hashing."""

    pairs: Tensor

    def __init__(self, columns: int, buckets: int) -> None:
        super().__init__()
        self.register_buffer("pairs", torch.triu_indices(columns, columns, 1)[:, :MOST_PAIRS], persistent=False)
        self.weight = nn.Parameter(torch.zeros(buckets))
        self.scale = max(self.pairs.shape[1], 1) ** -0.5  # all pairs move at once, and should move like one weight

    def forward(self, tokens: Tensor) -> Tensor:
        """[rows, columns] to [rows]."""
        left, right = tokens.index_select(1, self.pairs[0]), tokens.index_select(1, self.pairs[1])
        pair = torch.arange(left.shape[1], device=tokens.device)
        hashed = (left * 1_000_003 + right) * 7_919 + pair * 15_485_863
        return self.weight.index_select(0, hashed.flatten() % len(self.weight)).view(hashed.shape).sum(1) * self.scale

    def square_sum(self) -> Tensor:
        return self.weight @ self.weight * self.scale**2
