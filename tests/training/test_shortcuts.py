"""Quicker ways to compute a layer or an update give what the plain way gives."""

import pytest
import torch

from nextlike.layers.crossing import ITEM_SIDE, NO_SIDE, USER_SIDE, pair_products
from nextlike.layers.embeddings import FieldEmbedding, RowTable
from nextlike.models.like_head import build_arfm
from nextlike.models.sequence import build_blocks
from nextlike.specs.arfm import ArfmSettings
from nextlike.specs.sequence import TransformerSettings
from nextlike.training.optimizer import BETA_2, RowRmsProp


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def assert_same_with_gradients(fast, plain, inputs):
    torch.testing.assert_close(fast, plain)
    direction = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, direction) for each in (fast, plain)))


@pytest.mark.parametrize("norm_first", [True, False])
def test_a_block_unfused_or_at_its_last_step_is_the_fused_block(norm_first):
    settings = TransformerSettings(width=6, heads=3, head_width=4, dropout=0, norm_first=norm_first)
    block = build_blocks(settings, 1)[0].double()
    steps = torch.randn(3, 5, 6, dtype=torch.float64, requires_grad=True)
    visible = torch.arange(5) >= torch.tensor([[0], [2], [4]])
    inputs = [steps, *block.parameters()]

    def fused():
        return block.eval()(steps, visible=visible)

    assert_same_with_gradients(block.train()(steps, visible=visible), fused(), inputs)
    assert_same_with_gradients(block.train().forward_last(steps, visible), fused()[:, -1], inputs)


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_feature_vectors_are_weighted_sums_of_their_tokens(rows):
    slots = [1, 3, 2]
    layer = FieldEmbedding(slots, tokens=5, scales=[], width=4, spread=1).double()
    tokens = torch.randint(5, (rows, 6), dtype=torch.int32)
    weights = torch.randn(rows, 6, dtype=torch.float64).relu()

    def plain():
        by_slot = layer.weight[tokens] * weights[..., None]
        return torch.stack([column.sum(1) for column in by_slot.split(slots, dim=1)], dim=1)

    assert_same_with_gradients(layer(tokens, weights), plain(), [layer.weight])
    vectors = torch.randn(rows, 4, dtype=torch.float64)
    assert_same_with_gradients(layer.add_to(vectors, tokens, weights), vectors + plain().sum(1), [layer.weight])


def test_arfm_is_its_equations():
    arfm = build_arfm(ArfmSettings(), [USER_SIDE, ITEM_SIDE, ITEM_SIDE, NO_SIDE], 3, [5], dropout=0)
    fields, counts = torch.randn(7, 12, requires_grad=True), torch.rand(7, 2)
    mixed = (arfm.hidden(fields) + pair_products(fields.view(7, 4, 3)).flatten(1) + fields).relu()
    age = torch.nn.functional.pad(counts * arfm.strength.sigmoid(), (0, 1))[:, [0, 1, 1, 2]]
    aged = mixed * arfm.gate(mixed).sigmoid() * (1 - age).repeat_interleave(3, 1)
    assert_same_with_gradients(arfm(fields, counts), arfm.out(aged).squeeze(1), [fields, *arfm.parameters()])


@pytest.mark.parametrize("keeps_repeats", [False, True])
def test_a_row_moves_once_by_the_sum_of_its_gradients(monkeypatch, keeps_repeats):
    start, ids, gradients = torch.randn(6, 4), torch.tensor([4, 1, 4, 2, 4, 1]), torch.randn(6, 4)
    table = RowTable(start.clone(), sparse_gradients=True)
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", not keeps_repeats)  # as on a GPU
        RowRmsProp(table, decay=0.5).step(ids, gradients, rate=0.1, number=3)

    summed = torch.zeros(6, 4).index_add_(0, ids, gradients)
    squares = summed.square().mean(1, keepdim=True) * (1 - BETA_2) / (1 - BETA_2**3)
    moved = start * 0.95**3 - 0.1 * summed / squares.sqrt()
    torch.testing.assert_close(table.weight, moved.where(squares > 0, start))
