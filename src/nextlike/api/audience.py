"""Audiences from a fitted model: items come as ids, and users go as a frame."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from nextlike.api.frame_notes import with_notes
from nextlike.api.inference import find_item_codes
from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.audiences.event_log import EventLog
from nextlike.audiences.forecaster import FEWEST_DAYS, Forecaster
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.stored_log import find_plausible_end
from nextlike.options import Options
from nextlike.parsing.findings import format_count, format_list
from nextlike.sources.console import note
from nextlike.sources.formats.results import make_frame


def make_forecaster(parts: Parts) -> Forecaster:
    """It is made from the stored histories and is not saved, so it follows every update and forgets with the model."""
    parts.policy.require_log("find an audience")
    preprocessor, events = parts.preprocessor, parts.histories.events
    if len(preprocessor.users) == 1 or not parts.has_histories:
        raise NextlikeError(
            "An audience is drawn from stored users, and this model holds none. Fit on a log with a user column, and "
            "save the model with its histories."
        )
    if not preprocessor.calendar:
        raise NextlikeError("An audience is for a number of days, and this log has no dates. Fit with --time-col.")
    end = find_plausible_end(events.time)
    log = EventLog.of(events, len(preprocessor.users), parts.dataset().item_fields, end)
    if log.span < FEWEST_DAYS:
        raise NextlikeError(
            f"The users' events cover under {FEWEST_DAYS} days, too few to learn who comes back. Fit on a longer log."
        )
    return Forecaster(log)


@with_notes
@isolate
def find_audience(
    parts: Parts, get_forecaster: Callable[[], Forecaster], options: Options, deleted: Collection[int] = ()
) -> pd.DataFrame:
    """`deleted` has the codes of users who are never listed."""
    if options["items"] is None and options["seen"] != "include":
        raise NextlikeError(f"--seen {options['seen']} is about an item's past users. Name the item, with --item ID.")
    forecaster = get_forecaster()
    days = options["days"]
    if days > forecaster.horizon:
        horizon = format_count(round(forecaster.horizon), "day")
        note([f"users were followed for at most {horizon}, so the probabilities for {days:,} days are extrapolated"])
    stays = np.isin(forecaster.present.users, list(deleted), invert=True)
    if options["items"] is not None:
        return _list_takers(parts, forecaster, stays, options)
    probability = forecaster.forecast_visits(days)
    listed = _select(probability, stays, options)
    ranks = np.arange(1, len(listed) + 1)
    return _make_frame(parts, {"rank": ranks}, forecaster.present.users[listed], probability[listed])


def _list_takers(parts: Parts, forecaster: Forecaster, stays: Array, options: Options) -> pd.DataFrame:
    items = pd.unique(find_item_codes(parts, options["items"]))
    new_items = parts.preprocessor.items.ids(items[~forecaster.present.is_sold[items]])
    if len(new_items):
        note([f"no stored user has taken {format_list(new_items, 5)}, so the forecast is for a launch today"])

    sizes, ranks, users, probabilities = [], [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
    for probability, is_seen in forecaster.forecast_takes(items, options["days"]):
        allowed = {"include": np.ones_like(is_seen), "exclude": ~is_seen, "only": is_seen}[options["seen"]]
        listed = _select(probability, allowed & stays, options)
        sizes.append(len(listed))
        ranks.append(np.arange(1, len(listed) + 1))
        users.append(forecaster.present.users[listed])
        probabilities.append(probability[listed])
    first_columns = {"item": parts.preprocessor.items.ids(items.repeat(sizes)), "rank": np.concatenate(ranks)}
    return _make_frame(parts, first_columns, np.concatenate(users), np.concatenate(probabilities))


def _select(probability: Array, allowed: Array, options: Options) -> Array:
    """The positions of the first k allowed users."""
    positions = np.flatnonzero(allowed)
    keys = probability[positions] if options["lapsing"] else -probability[positions]
    return positions[np.argsort(keys, kind="stable")[: options["k"]]]


def _make_frame(parts: Parts, first_columns: dict[str, Any], users: Array, probability: Array) -> pd.DataFrame:
    return make_frame({**first_columns, "user": parts.preprocessor.users.ids(users), "probability": probability})
