"""What stands for an order in a log: its baskets, or else its sessions, or else each user's history."""

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.schema import Schema

TYPICAL_SIZE = 2  # with no order column, the lines of one user and time are orders if they average so many


def has_orders(schema: Schema, events: Events) -> bool:
    roles = schema.roles
    if roles.basket is None and (roles.session is not None or schema.has_ratings):
        return False
    lines = baskets = 0
    for _, block in events.blocks():
        number = block.basket_number[block.in_history]
        lines += len(number)
        baskets += int(np.count_nonzero(np.diff(number, prepend=-1)))
    return lines > baskets and (roles.basket is not None or lines >= TYPICAL_SIZE * baskets)


def find_order_keys(preprocessor: Preprocessor, events: Events) -> Array:
    """For each of the model's events, what it shares with the others of its user and order."""
    if has_orders(preprocessor.schema, events):
        return events.basket
    return preprocessor.dedup.marks.get("session", np.zeros(len(events), np.int8))
