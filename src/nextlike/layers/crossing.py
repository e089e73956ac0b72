"""Feature interactions: FM's pair products, MLPs, ARFM and hashed cross products."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nextlike.layers.dropout import Dropout
from nextlike.layers.embeddings import RowTable

USER_SIDE, ITEM_SIDE, NO_SIDE = 0, 1, 2  # what a field describes, for ARFM's aging
Activation = Callable[[int], nn.Module]  # makes the activation for a layer of this size


def pair_products(fields: Tensor) -> Tensor:
    """Multiply each of [rows, fields, width] by half the sum of the others. Summed, this is FM's second-order term."""
    return 0.5 * fields * (fields.sum(1, keepdim=True) - fields)


def relu(size: int) -> nn.Module:
    return nn.ReLU(inplace=True)


def leaky_relu(size: int) -> nn.Module:
    return nn.LeakyReLU(inplace=True)


def build_mlp(
    sizes: Sequence[int], dropout: float = 0.0, out: int | None = None, activation: Activation = relu
) -> nn.Sequential:
    """Build hidden layers through `sizes`, the first of which is the input's, then a linear layer to `out`."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), activation(outputs)]
        if dropout:
            layers.append(Dropout(dropout))
    if out:
        layers.append(nn.Linear(sizes[-1], out))
    return nn.Sequential(*layers)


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
        widest_gate: int,
        aging: str,
        hidden_sigmoid: bool,
        scalar_parts: bool,
    ) -> None:
        super().__init__()
        size = len(sides) * width
        self.fm = fm
        self.residual = residual
        self.aging = aging
        self.scalar_parts = scalar_parts
        self.hidden = build_mlp([size, *hidden], dropout, out=1 if scalar_parts else size)
        if hidden_sigmoid:
            self.hidden.append(nn.Sigmoid())
        gate_sizes = [size, size] if size <= widest_gate else [size, widest_gate // 4, size]
        self.gate = nn.Sequential(*(nn.Linear(*pair) for pair in pairwise(gate_sizes))) if gate else None
        self.strength = nn.Parameter(torch.full((2,), -1.0)) if aging == "learned" else None
        self.out = nn.Linear(size, 1)
        # A CPU is slow on rows as short as one field, so sums over fields are matrix products with these 0/1 masks.
        side_mask = nn.functional.one_hot(torch.tensor(sides), 3).T[:2].float()
        self.register_buffer("sides", side_mask.repeat_interleave(width, 1), persistent=False)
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
            half_of_others = torch.addmm(fields, fields @ self.entries.T, self.entries, beta=-0.5, alpha=0.5)
            mixed = mixed + fields * half_of_others  # Eq. 8
        if self.residual:
            mixed = mixed + fields
        mixed = mixed.relu()  # Eq. 15
        if self.gate is not None:
            mixed = mixed * self.gate(mixed).sigmoid()
        if self.aging == "off":
            return self.out(mixed).squeeze(1)
        # Eq. 16 scales each side's fields, and so that side's share of the logit.
        age = counts if self.strength is None else counts * self.strength.sigmoid()
        shares = mixed @ torch.cat([self.out.weight, self.out.weight * self.sides]).T
        return shares[:, 0] - (shares[:, 1:] * age).sum(1) + self.out.bias


class CrossProducts(RowTable):
    """The wide half of Wide & Deep: a weight for each pair of values of two columns, found by hashing.

    Each row of the weights is a hash table of its own, so that a user's pairs can be erased with the user.
    """

    pairs: Tensor

    def __init__(
        self, pairs: Tensor, tables: int, buckets: int, scale: float, *, sparse_gradients: bool = False
    ) -> None:
        super().__init__(torch.zeros(tables, buckets), sparse_gradients=sparse_gradients)
        self.register_buffer("pairs", pairs, persistent=False)  # [2, pairs] of columns
        self.scale = scale

    def forward(self, tokens: Tensor, given: Tensor, table: Tensor) -> Tensor:
        """Sum the weights of each row's pairs.

        Args:
            tokens: [rows, columns], one token a column.
            given: [rows, columns], whether the column has a value.
            table: [rows], which hash table each row uses.
        """
        left, right = self.pairs
        hashed = (tokens.index_select(1, left) * 1_000_003 + tokens.index_select(1, right)) * 7_919
        hashed = (hashed + (left * 10_007 + right) * 15_485_863) % self.weight.shape[1]
        if self.sparse_gradients:
            weights = self.look_up(table).gather(1, hashed)
        else:  # few rows, and long ones
            flat_index = hashed + table[:, None] * self.weight.shape[1]
            weights = self.weight.flatten().index_select(0, flat_index.flatten()).view(flat_index.shape)
        both_given = given.index_select(1, left) & given.index_select(1, right)
        return (weights * both_given).sum(1) * self.scale
