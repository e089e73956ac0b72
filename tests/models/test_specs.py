"""A plan is made from a model's spec, and the network from its class."""

import inspect

from nextlike.models import MODELS
from nextlike.specs.base import ModelSpec
from nextlike.specs.built_in import SPECS


def test_each_built_in_model_takes_all_that_is_planned_with_from_its_spec():
    members = {name for name in [*vars(ModelSpec), *inspect.get_annotations(ModelSpec)] if not name.startswith("_")}
    assert list(MODELS) == list(SPECS)
    for name, model_class in MODELS.items():
        for member in members:
            assert inspect.getattr_static(model_class, member) is inspect.getattr_static(SPECS[name], member), name
