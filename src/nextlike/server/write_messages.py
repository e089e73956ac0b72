"""What the requests that change the store hold, their limits, and their answers."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, WithJsonSchema, field_validator

from nextlike.server.messages import Answer, Cell, Health, HistoryEntry, RequestBody

MOST_EVENTS = 1_000
MOST_ITEMS = 1_000
MOST_ITEM_COLUMNS = 100
MOST_STORED_LENGTH = 256  # of an id, a field of an event, or a column's name
MOST_CELL_LENGTH = 20_000


def _check_text(value: object, most: int = MOST_STORED_LENGTH) -> object:
    text = str(value)
    if len(text) > most:
        raise ValueError(f"Give at most {most:,} characters")
    if "\0" in text:  # PostgreSQL cannot store it
        raise ValueError("Leave out the character NUL")
    return value


StoredId = Annotated[
    str,
    Field(min_length=1, strict=False, coerce_numbers_to_str=True),
    AfterValidator(_check_text),
    WithJsonSchema({"type": ["string", "number"], "minLength": 1, "maxLength": MOST_STORED_LENGTH}),
]


class Event(HistoryEntry):
    """What a user has just done. Values are written as in the training log."""

    user: StoredId = Field(description="An account's id, or a visitor's own, such as their session's.")
    item: StoredId
    id: StoredId | None = Field(None, description="The same event with the same id is stored once.")

    _check_fields = field_validator("rating", "event", "time", "quantity", "basket")(lambda value: _check_text(value))


class Events(RequestBody):
    events: list[Event] = Field(max_length=MOST_EVENTS, fail_fast=True, description="Oldest first.")


class Merge(RequestBody):
    visitor: StoredId = Field(description="The id that the events were posted under.")
    user: StoredId = Field(description="The account that they go to.")


class ItemChange(RequestBody):
    """An item with its `stock`, any columns of the item features, or both. What is left out stays as it is."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Cell, AfterValidator(lambda cell: _check_text(cell, MOST_CELL_LENGTH))]]

    item: StoredId


class Items(RequestBody):
    items: list[ItemChange] = Field(max_length=MOST_ITEMS, fail_fast=True)

    @field_validator("items")
    @classmethod
    def _check_columns(cls, items: list[ItemChange]) -> list[ItemChange]:
        columns = {name for item in items for name in item.model_extra or ()}
        if len(columns) > MOST_ITEM_COLUMNS:
            raise ValueError(f"Give the items at most {MOST_ITEM_COLUMNS} columns in all")
        if not all(name.strip() and len(name) <= MOST_STORED_LENGTH for name in columns):
            raise ValueError(f"Give each column a name of 1 to {MOST_STORED_LENGTH} characters")
        return items


class EventsStored(Answer):
    stored: int
    duplicates: int = Field(description="Events that were stored before, under the same id.")


class Merged(Answer):
    moved: int = Field(description="The visitor's events that are now the user's.")


class ItemsStored(Answer):
    stored: int


class Deleted(Answer):
    deleted: int = Field(description="The user's events that the store held.")


class StoreHealth(Health):
    store: str = Field(description="`ok`, or `unavailable` while it cannot be read.")
