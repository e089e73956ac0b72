"""A request's few candidates go through a NumPy copy of the like head, which must agree with the head itself."""

import pandas as pd
import pytest
from fit_helpers import rich_log
from simulators import fit_log

from nextlike.models.small_batch_head import MOST_ROWS


@pytest.mark.parametrize(
    "settings", [{}, {"fm": False, "aging": "fixed"}, {"residual": False, "gate": False, "aging": "off"}], ids=str
)
def test_a_few_rows_get_the_likes_that_they_get_among_many(settings):
    log, options = rich_log()
    model = fit_log(log, {"epochs": 2, "memory": False} | settings, **options)
    few = log.head(20)
    many = pd.concat([few] * MOST_ROWS)
    for whom in ({}, {"history": [{"item": "i01", "rating": 1}, {"item": "i02", "rating": 5}]}):
        expected = model.predict(many, **whom).like.head(20).tolist()
        assert model.predict(few, **whom).like.tolist() == pytest.approx(expected, abs=1e-6)
