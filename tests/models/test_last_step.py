"""Answers go through a NumPy copy of the encoder, which must agree with the network itself."""

from dataclasses import replace

import pytest
from fit_helpers import rich_log
from simulators import fit_log

SHAPES = [
    {"layers": 2, "heads": 2, "window": 12},
    {"layers": 0, "filter": False, "gaps": False, "reactions": False, "scoring": "dot"},
    {"gated": False, "like_head": "mlp"},
]


@pytest.mark.parametrize("settings", SHAPES, ids=str)
def test_the_last_step_alone_gives_the_state_and_the_query_of_every_step(settings):
    log, options = rich_log()
    model = fit_log(log, {"epochs": 2, "memory": False} | settings, **options)
    frozen, histories = model._ranker, model._histories
    network = replace(frozen)
    network._network._frozen = None
    for users in (1, 2, len(histories)):  # the first has no events
        expected = network.user_states(histories, users)
        assert frozen.user_states(histories, users) == pytest.approx(expected, abs=2e-5)
    rows = histories.codes[:5]
    expected = network.user_vectors(histories, rows).numpy()
    assert frozen.user_vectors(histories, rows).numpy() == pytest.approx(expected, abs=1e-4)
