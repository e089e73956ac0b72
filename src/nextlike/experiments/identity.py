"""Digests that tell whether earlier work was done on the same data, in the same way."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version

import numpy as np

from nextlike.io.packing import nested
from nextlike.recommender.plan import Plan
from nextlike.recommender.storage import pack_cohort


def data_digest(plan: Plan) -> str:
    """Of the data as it was read and split, whatever its file is called."""
    reading, arrays = plan.codec.to_state()
    items = plan.problem.item_fields
    arrays = nested("codec", arrays) | pack_cohort(plan.problem.cohort)
    arrays |= {"item_tokens": items.tokens, "item_weights": items.weights, "part": plan.part}
    digest = hashlib.sha256(json.dumps(reading, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}".encode())
        digest.update(np.ravel(array).data)
    return digest.hexdigest()


def work_name(plan: Plan, *conditions: object) -> str:
    """A name for this model with these settings under these conditions, in this version of nextlike."""
    text = json.dumps([version("nextlike"), asdict(plan.settings), conditions], sort_keys=True)
    return f"{plan.model}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
