"""Whether users take items again often enough that seen items may be recommended."""

from nextlike.data.events import DAY
from nextlike.data.histories import EventView
from nextlike.data.repeats import repeat_share
from nextlike.ingest.preprocessor import Preprocessor


def measure_repeats(events: EventView, preprocessor: Preprocessor) -> float:
    """Return the share of these events that repeat an earlier one of the same user."""
    schema = preprocessor.schema
    # With only dates, and no orders or quantities, identical lines are separate events that were merged.
    has_units = schema.roles.basket is not None or schema.roles.strength is not None
    strength_counts_events = preprocessor.calendar and not has_units and _has_only_dates(events)
    return repeat_share(
        events,
        len(preprocessor.users),
        event_types=schema.has_event_types,
        strength_counts_events=strength_counts_events,
        has_orders=is_order_log(preprocessor),
    )


def is_order_log(preprocessor: Preprocessor) -> bool:
    schema = preprocessor.schema
    return schema.roles.basket is not None and not (schema.has_event_types or schema.roles.repeats_rows)


def _has_only_dates(events: EventView) -> bool:
    return not any((block.time % DAY).any() for _, block in events.whole.events.blocks())
