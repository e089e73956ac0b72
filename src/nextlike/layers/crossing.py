"""Ways to cross fields: [rows, fields, width] in."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nextlike.layers.dropout import Dropout
from nextlike.layers.embeddings import RowTable

USER_SIDE, ITEM_SIDE, NO_SIDE = 0, 1, 2
WIDEST_GATE = 512  # a wider one has a narrow middle layer, or its weights would grow with the square of the columns
Activation = Callable[[int], nn.Module]  # from a layer's size


def pair_products(fields: Tensor) -> Tensor:
    """Each field's half of its products with all the others. Summed over fields, it is FM's sum over pairs."""
    return 0.5 * fields * (fields.sum(1, keepdim=True) - fields)


def relu(size: int) -> nn.Module:
    return nn.ReLU(inplace=True)


def leaky_relu(size: int) -> nn.Module:
    return nn.LeakyReLU(inplace=True)


def hidden_layers(
    sizes: Sequence[int], dropout: float = 0.0, out: int | None = None, activation: Activation = relu
) -> nn.Sequential:
    """Layers through `sizes`, then a linear one to `out`."""
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes):
        layers += [nn.Linear(before, after), activation(after), *([Dropout(dropout)] if dropout else [])]
    return nn.Sequential(*layers, *([nn.Linear(sizes[-1], out)] if out else []))


class Arfm(nn.Module):
    """ARFM from fields to a logit. Eq. 15 adds the FM and hidden parts to the fields.

    Each part has the fields' shape, or with `scalar_parts` is one number that is added to every entry.
    """

    sides: Tensor
    entries: Tensor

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
        hidden_sigmoid: bool,
        scalar_parts: bool,
    ) -> None:
        super().__init__()
        size = len(sides) * width
        self.fm, self.residual, self.aging = fm, residual, aging
        self.scalar_parts = scalar_parts
        self.hidden = hidden_layers([size, *hidden], dropout, out=1 if scalar_parts else size)
        if hidden_sigmoid:
            self.hidden.append(nn.Sigmoid())
        through = [size, size] if size <= WIDEST_GATE else [size, WIDEST_GATE // 4, size]
        self.gate = nn.Sequential(*(nn.Linear(*ends) for ends in pairwise(through))) if gate else None
        self.strength = nn.Parameter(torch.full((2,), -1.0)) if aging == "learned" else None
        self.out = nn.Linear(size, 1)
        # A CPU is slow on rows as short as one field, so sums over fields are products with these.
        of_side = nn.functional.one_hot(torch.tensor(sides), 3).T[:2].float()
        self.register_buffer("sides", of_side.repeat_interleave(width, 1), persistent=False)
        self.register_buffer("entries", torch.eye(width).repeat(1, len(sides)), persistent=False)

    def forward(self, fields: Tensor, counts: Tensor, fm_output: Tensor | None = None) -> Tensor:
        """A logit for each row.

        Args:
            fields: [rows, fields * width], the fields side by side.
            counts: [rows, 2], user activity and item popularity, from 0 to 1.
            fm_output: [rows], the value of Eq. 8. It is the FM part where the parts are scalars.
        """
        mixed = self.hidden(fields)  # Eq. 9 to 11
        if self.scalar_parts:
            mixed = mixed if fm_output is None else mixed + fm_output[:, None]
            mixed = mixed.expand_as(fields)
        elif self.fm:
            others = torch.addmm(fields, fields @ self.entries.T, self.entries, beta=-1)
            mixed = torch.addcmul(mixed, fields, others, value=0.5)  # Eq. 8
        mixed = (mixed + fields if self.residual else mixed).relu()  # Eq. 15
        if self.gate is not None:
            mixed = mixed * self.gate(mixed).sigmoid()
        if self.aging != "off":
            age = counts if self.strength is None else counts * self.strength.sigmoid()
            mixed = torch.addcmul(mixed, mixed, age @ self.sides, value=-1)  # Eq. 16
        return self.out(mixed).squeeze(1)


class CrossProducts(RowTable):
    """The wide half of Wide & Deep: a weight for each pair of values of two columns, found by hashing.

    Each row of the weights is a hash table of its own, so that a user's pairs can be erased with the user.
    """

    pairs: Tensor

    def __init__(self, pairs: Tensor, tables: int, buckets: int, scale: float, *, by_rows: bool = False) -> None:
        super().__init__(torch.zeros(tables, buckets), by_rows=by_rows)
        self.register_buffer("pairs", pairs, persistent=False)  # [2, pairs] of columns
        self.scale = scale

    def forward(self, tokens: Tensor, given: Tensor, table: Tensor) -> Tensor:
        """[rows] from the columns' tokens and whether each was given, both [rows, columns], and each row's table."""
        left, right = self.pairs
        hashed = (tokens.index_select(1, left) * 1_000_003 + tokens.index_select(1, right)) * 7_919
        hashed = (hashed + (left * 10_007 + right) * 15_485_863) % self.weight.shape[1]
        if self.by_rows:
            weights = self.rows(table).gather(1, hashed)
        else:  # few rows, and long ones
            places = hashed + table[:, None] * self.weight.shape[1]
            weights = self.weight.flatten().index_select(0, places.flatten()).view(places.shape)
        return (weights * (given.index_select(1, left) & given.index_select(1, right))).sum(1) * self.scale
