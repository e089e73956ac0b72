"""EASE's sparse weights against the dense formula, by each way of solving."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextlike.data import ease
from nextlike.data.cooccurrence import count_neighbours
from nextlike.data.events import Events
from nextlike.data.fields import Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.item_blocks import find_blocks

BY_USERS = {"LARGEST_INVERSE": 0}
BY_BLOCKS = {"FEWEST_OPERATIONS": 1, "OPERATIONS_AN_EVENT": 1, "PAIRS_AN_EVENT": 1e9, "SMALLEST_BLOCK": 60}


def view_of(has):
    user, item = has.nonzero()
    return EventView(Histories(Events.build(len(has), user, item), Fields.blank(len(has)), np.arange(len(has))))


def graph_of(has):
    return count_neighbours(view_of(has), has.sum(0), ordered=False)["around"]


def fit(has, **constants):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in constants.items():
            patch.setattr(ease, name, value)
        return ease.fit_ease_weights(view_of(has), has.shape[1], lambda: graph_of(has)).toarray()


def solve_densely(has):
    x = has[has.sum(1) > 1].astype(float)
    lengths, counts = x.sum(1), x.sum(0)
    weights = lengths**ease.USER_EXPONENT
    weights /= np.average(weights, weights=lengths)
    ridge = ease.RIDGE_BY_HISTORY * np.average(lengths, weights=weights * lengths) ** 0.5
    ridge += ease.RIDGE_BY_COUNT * np.maximum(counts - np.median(counts[counts > 0]), 0)
    inverse = np.linalg.inv(x.T * weights @ x + np.diag(ridge))
    plain = np.eye(len(inverse)) - inverse / inverse.diagonal()
    counts = counts.clip(min=1)
    return counts[:, None] ** ease.SOURCE_EXPONENT * plain * counts**ease.TARGET_EXPONENT


def make_communities(users=1200, items=200, size=20):
    """Each user has some items of one community, and a few of any."""
    rng = np.random.default_rng(0)
    is_own = rng.integers(items // size, size=(users, 1)) == rng.permutation(items) // size
    return rng.random((users, items)) < np.where(is_own, 0.4, 0.003)


@pytest.mark.parametrize("constants", [{}, BY_USERS, BY_USERS | {"ROWS_AT_ONCE": 4}])
@settings(max_examples=15, deadline=None, derandomize=True)
@given(users=st.integers(1, 30), items=st.integers(2, 30), seed=st.integers(0, 99))
def test_few_items_or_few_users_give_the_exact_weights(constants, users, items, seed):
    has = np.random.default_rng(seed).random((users, items)) < 0.2
    has[0, :2] = True
    assert fit(has, **constants) == pytest.approx(solve_densely(has), abs=1e-5)


@pytest.mark.parametrize(
    ("constants", "least", "most"),
    [(BY_BLOCKS, 0.1, 0.21), (BY_BLOCKS | {"PAIRS_AN_EVENT": 5}, 0.21, 0.3), ({"MOST_EVENTS": 8000}, 0.1, 0.5)],
    ids=["blocks", "blocks that sample users", "a sample of the log"],
)
def test_approximate_weights_are_near_the_exact_ones_and_repeat(constants, least, most):
    has = make_communities()
    weights, exact = fit(has, **constants), solve_densely(has)
    assert least < np.linalg.norm(weights - exact) / np.linalg.norm(exact) < most
    assert np.array_equal(weights, fit(has, **constants))


def test_an_item_keeps_its_strongest_weights_of_either_sign():
    has = make_communities(items=40)
    weights, exact = fit(has, ENTRIES=40 * 30), solve_densely(has)
    kept = weights != 0
    assert (kept.sum(1) == 30).all()
    assert weights[kept] == pytest.approx(exact[kept], abs=1e-5)
    assert weights.min() == pytest.approx(exact.min(), abs=1e-5)
    assert weights.min() < 0


def test_users_of_one_item_give_no_weights():
    assert not fit(np.eye(5, dtype=bool)).any()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(core_size=st.integers(1, 30), context_size=st.integers(1, 30), seed=st.integers(0, 99))
def test_every_item_with_a_neighbour_is_in_one_core(core_size, context_size, seed):
    has = np.random.default_rng(seed).random((40, 60)) < 0.04
    graph = graph_of(has)
    blocks = list(find_blocks(graph, has.sum(0), core_size=core_size, context_size=context_size))
    assert sorted(np.concatenate([block.core for block in blocks])) == np.flatnonzero(graph.sum(1)).tolist()
    for block in blocks:
        assert len(block.core) <= core_size
        assert len(block.context) <= context_size
        assert len(set(block.items)) == len(block.items)
