"""Hashes that tell whether earlier work was done on the same data, in the same way."""

import hashlib
import inspect
import json
import sys
import uuid
from collections.abc import Mapping
from dataclasses import asdict, replace

import numpy as np

from nextlike.api.plan import Plan
from nextlike.data.fields import Array
from nextlike.ingest.packing import nested
from nextlike.models.built_in import MODELS
from nextlike.models.registry import get_model_class
from nextlike.storage.contents import pack_histories, pack_preprocessor
from nextlike.version import __version__

SHORT_HASH = 16  # hexadecimal digits


def hash_data(plan: Plan) -> str:
    """Hash the data as it was read and split, whatever its files are called. A test file is not included."""
    description, preprocessor_arrays = pack_preprocessor(plan.preprocessor)
    items = plan.problem.item_fields
    arrays = nested("preprocessor", preprocessor_arrays) | pack_histories(plan.problem.histories)
    arrays |= {"item_tokens": items.tokens, "item_weights": items.weights, "part": plan.part}
    return _hash(description, arrays)


def hash_test(plan: Plan) -> str:
    """Hash how the models are scored: the cut-offs, and the events of a test file."""
    test = plan.test_file
    arrays = {} if test is None else pack_histories(replace(test.before, events=test.events))
    return _hash([plan.cutoffs, plan.last_part_before_test], arrays)


def name_work(plan: Plan, *conditions: object) -> str:
    """Return a name for this model with these settings under these conditions, in this version of nextlike."""
    description = [__version__, _describe_code(plan.model), asdict(plan.settings), conditions]
    return f"{plan.model}-{_hash(description, {})}"


def _describe_code(model: str) -> str:
    """The file that defines an outside model, since its author edits it between runs."""
    if model in MODELS:
        return ""
    model_class = get_model_class(model)
    try:
        return model_class.__qualname__ + inspect.getsource(sys.modules[model_class.__module__])
    except (KeyError, OSError, TypeError):  # a notebook's class has no file, so its runs are never reused
        return uuid.uuid4().hex


def _hash(description: object, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}".encode())
        digest.update(np.ravel(array).data)
    return digest.hexdigest()[:SHORT_HASH]
