"""Digests that tell whether earlier work was done on the same data, in the same way."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version

import numpy as np

from nextlike.api.plan import Plan
from nextlike.ingest.packing import nested
from nextlike.storage.contents import pack_histories, pack_preprocessor


def data_digest(plan: Plan) -> str:
    """Of the data as it was read and split, whatever its file is called."""
    reading, arrays = pack_preprocessor(plan.preprocessor)
    items = plan.problem.item_fields
    arrays = nested("preprocessor", arrays) | pack_histories(plan.problem.histories)
    arrays |= {"item_tokens": items.tokens, "item_weights": items.weights, "part": plan.part}
    user_state = hashlib.sha256(json.dumps(reading, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        user_state.update(f"{name}{array.shape}".encode())
        user_state.update(np.ravel(array).data)
    return user_state.hexdigest()


def work_name(plan: Plan, *conditions: object) -> str:
    """A name for this model with these settings under these conditions, in this version of nextlike."""
    text = json.dumps([version("nextlike"), asdict(plan.settings), conditions], sort_keys=True)
    return f"{plan.model}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
