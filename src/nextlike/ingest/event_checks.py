"""Check posted events before they are stored, so that whatever is acknowledged can be served and learned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import DAY, SECOND
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.rules import RatingRule
from nextlike.ingest.labels.words import Stage, guess_stage
from nextlike.ingest.live_events import LiveEvent
from nextlike.ingest.logs.owners import GUESTS
from nextlike.ingest.request_history import as_log, select_used_columns
from nextlike.ingest.request_times import read_time_column
from nextlike.ingest.schema import Schema
from nextlike.ingest.verbs import is_order_log
from nextlike.ingest.vocabulary import FLOATED, as_texts
from nextlike.parsing.findings import quote_short
from nextlike.parsing.numbers import parse_numbers
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import MISSING

CLOCK_SKEW = 60 * SECOND  # a client's clock may be this far ahead
EARLIEST_DATE = 2 * DAY  # a time that a client has left unset is in the year 1, or at the start of 1970
MOST_CACHED_REACTIONS = 4_096
_NO_VALUE = frozenset([*MISSING, ""])
_PLACE = "the request, event 0, column "


class Reaction(NamedTuple):
    """An event's fields, with each number in one spelling; or why the model cannot read them."""

    rating: str | None = None
    event: str | None = None
    quantity: str | None = None
    unused: tuple[str, ...] = ()
    problem: str | None = None


def normalise_user(user: str) -> str:
    """The spelling under which a user's events are stored. 14075 and 14075.0 are one user."""
    return FLOATED.sub(r"\1", user.strip())


class EventChecker:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.has_dates = schema.clock.calendar
        self._read_reaction = lru_cache(MOST_CACHED_REACTIONS)(self._read_new_reaction)

    def check(self, entries: Sequence[Mapping[str, Any]], now: int) -> tuple[list[LiveEvent], list[str]]:
        """The events to store, and notes. One bad entry refuses all.

        Args:
            entries: Objects with `user` and a history's fields.
            now: The server's time, in microseconds.
        """
        events = []
        unused: dict[str, None] = {}
        for number, (entry, time) in enumerate(zip(entries, self._read_times(entries, now), strict=True), 1):
            reaction = self._read_reaction(*(_to_text(entry.get(key)) for key in ("rating", "event", "quantity")))
            if reaction.problem:
                raise NextlikeError(f"Event {number} of the request: {reaction.problem}")
            unused |= dict.fromkeys(reaction.unused)
            event = LiveEvent(
                user=self.check_user(entry["user"], f"Event {number} of the request"),
                item=check_id(entry["item"], "item", f"Event {number} of the request"),
                time=time,
                stamped=time is None and self._schema.clock.calendar,
                rating=reaction.rating,
                event=reaction.event,
                quantity=reaction.quantity,
                basket=_to_text(entry.get("basket")),
            )
            events.append(event)
        if not self._schema.clock.columns and any(entry.get("time") is not None for entry in entries):
            unused["time"] = None
        notes = [f"the events' {key} is ignored: the model was fitted without one" for key in unused]
        if self._schema.has_event_types and any(event.event is None for event in events):
            notes.append("an event with no type is stored, but no line of an export will be taken for it")
        return events, notes

    def check_user(self, user: str, place: str) -> str:
        user = check_id(user, "user", place)
        if user.lower() in GUESTS or user in self._schema.guests:
            raise NextlikeError(
                f"{place}: the user {quote_short(user)} stands for everyone who is not signed in. "
                "Give each visitor an id of their own, such as their session's."
            )
        return normalise_user(user)

    def can_read(self, event: LiveEvent) -> bool:
        """False for a stored event that was checked by an earlier model, with another rating scale, say."""
        return self._read_reaction(event.rating, event.event, event.quantity).problem is None

    def _read_times(self, entries: Sequence[Mapping[str, Any]], now: int) -> list[int | None]:
        clock = self._schema.clock
        texts = [_to_text(entry.get("time")) for entry in entries]
        if not clock.columns or not any(texts):
            return [None] * len(entries)
        table = Table("the request", {"time": pa.array(texts, TEXT)}, True, lambda row: f"event {row + 1}")
        times = read_time_column(table, "time", clock)
        is_future = times > now + CLOCK_SKEW
        if clock.calendar and is_future.any():
            row = int(is_future.argmax())
            server_time = np.datetime_as_string(np.datetime64(now, "us"), unit="s", timezone="UTC")
            raise NextlikeError(
                f"Event {row + 1} of the request: the time {quote_short(str(texts[row]))} is in the future, since the "
                f"server's is {server_time}. Give the time's zone, or leave the time out."
            )
        is_unset = (times < EARLIEST_DATE) & np.array([text is not None for text in texts])
        if clock.calendar and is_unset.any():
            row = int(is_unset.argmax())
            raise NextlikeError(
                f"Event {row + 1} of the request: the time {quote_short(str(texts[row]))} is too long ago. "
                "Give the event's own time, or leave the time out."
            )
        return [None if text is None else time for text, time in zip(texts, times.tolist(), strict=True)]

    def _read_new_reaction(self, rating: str | None, event: str | None, quantity: str | None) -> Reaction:
        given = {"rating": rating, "event": event, "quantity": quantity}
        columns = {key: pa.array([text], TEXT) for key, text in given.items() if text is not None}
        table = Table("the request", columns | {"item": pa.array(["1"], TEXT)}, True, lambda _: "event 0")
        used = select_used_columns(table, self._schema)
        try:
            if event is not None and "event" not in used:
                self._check_unused_type(event, quantity if "quantity" in used else None)
            given |= self._respell_numbers(*as_log(replace(table, columns=used), self._schema))
        except NextlikeError as error:
            return Reaction(problem=str(error).removeprefix(_PLACE))
        unused = tuple(key for key in columns if key not in used)
        return Reaction(given["rating"], given["event"], given["quantity"], unused)

    def _check_unused_type(self, event: str, quantity: str | None) -> None:
        """A model without event types would take a view or a refund for a purchase, and a skip for a play."""
        stage = guess_stage(event)
        is_return = quantity is not None and quantity.startswith("-")
        if stage is None or is_return:
            return
        if is_order_log(self._schema) and stage != Stage.PURCHASE:
            cure = "Post only purchases" + (
                ", and returns with a quantity below 0." if self._schema.roles.strength else "."
            )
            raise NextlikeError(
                f"training had no event types, so {quote_short(event)} would count as a purchase. {cure}"
            )
        if self._schema.rule is None and stage in (Stage.REJECTION, Stage.RETURN):
            raise NextlikeError(
                f"training had no event types, so {quote_short(event)} would count in the item's favour. Leave it out."
            )

    def _respell_numbers(self, table: Table, schema: Schema) -> dict[str, str | None]:
        """1,5 and 1.5 can each be read alone, but not in one column."""
        numbers = {}
        rule = schema.rule
        if rule is not None and rule.column in table.columns:
            reactions = rule.read(table)
            if rule.form == "events" and reactions.liked[0] >= 0 and reactions.level[0] == 0:
                event_type = quote_short(table.columns[rule.column][0].as_py())
                raise NextlikeError(f"training had no event type {event_type}. Give one of {', '.join(rule.values)}.")
            if isinstance(rule, RatingRule) and "rating" in table.columns:
                numbers["rating"] = reactions.grade[0]
        if "quantity" in table.columns:
            numbers["quantity"] = parse_numbers(table, "quantity")[0]
        schema.encode("details", table)
        return {
            key: np.format_float_positional(number, trim="-") if np.isfinite(number) else None
            for key, number in numbers.items()
        }


def check_id(text: str, role: str, place: str) -> str:
    text = text.strip()
    if text in _NO_VALUE:
        raise NextlikeError(f"{place}: the {role} {quote_short(text)} stands for no value. Give the {role}'s id.")
    return text


def _to_text(value: object) -> str | None:
    """The value as it would stand in a file, or None for a missing one."""
    if value is None:
        return None
    text = str(value).strip() if type(value) in (str, int) else as_texts([value])[0].as_py()
    return None if text in _NO_VALUE else text
