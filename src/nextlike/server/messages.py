"""What requests and answers hold, and their limits. The OpenAPI schema is made from these classes.

A request's options come from the signature of the library's method.

The library reads a string given for `among`, `exclude`, `rules` or rows as a path. Here they can only be lists or
objects, and `at` can only be a time.
"""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    WithJsonSchema,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core.core_schema import custom_error_schema

from nextlike.api.recommender import Recommender
from nextlike.options import Form, InlineText, Parameter, list_options

MOST_BODY_BYTES = 2**20
MOST_HISTORY = 2_000
MOST_CART = 500
MOST_CART_LINES = 5_000  # of all the carts of a request
MOST_CARTS = 200
MOST_LISTED = 20_000
MOST_ROWS = 1_000
MOST_COLUMNS = 1_000
MOST_ID_LENGTH = 1_000
MOST_WHERE_LENGTH = 5_000
MOST_SEARCH_LENGTH = 200


def _with_one_error(message: str) -> GetPydanticSchema:
    """One message for a union, in place of one for each of its members."""
    return GetPydanticSchema(
        lambda source, handler: custom_error_schema(handler(source), "shape", custom_error_message=message)
    )


Id = Annotated[
    str,
    Field(min_length=1, max_length=MOST_ID_LENGTH, strict=False, coerce_numbers_to_str=True),
    WithJsonSchema({"type": ["string", "number"], "minLength": 1, "maxLength": MOST_ID_LENGTH}),
]
Items = Annotated[list[Id], Field(max_length=MOST_LISTED, fail_fast=True)]
Value = str | bool | int | float | None
Cell = Annotated[
    Value | Annotated[list[Value], Field(fail_fast=True)],
    _with_one_error("Give text, a finite number, true, false, null, or a flat list of those"),
]
Comparisons = dict[Literal["=", "==", "!=", "<", "<=", ">", ">="], Cell]


def _check_length(where: object) -> object:
    if len(str(where)) > MOST_WHERE_LENGTH:
        raise ValueError(f"Give at most {MOST_WHERE_LENGTH:,} characters of conditions")
    return where


Conditions = Annotated[
    dict[str, Cell | Comparisons] | Annotated[list[str], Field(fail_fast=True)],
    _with_one_error('Give {"COLUMN": VALUE}, {"COLUMN": [VALUE, ...]}, {"COLUMN": {"<=": VALUE}} or ["COLUMN<=VALUE"]'),
    AfterValidator(_check_length),
]


K = Annotated[int, Field(ge=1, le=1_000, description="The most items to list.")]  # of a search


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


Text = Annotated[str, Field(max_length=MOST_ID_LENGTH)]
Plain = Annotated[
    Text | bool | int | float,
    _with_one_error(f"Give a finite number, true, false, or text of at most {MOST_ID_LENGTH:,} characters"),
]


def _mark_inline(time: object) -> object:
    return InlineText(time) if isinstance(time, str) else time


Time = Annotated[
    Text | int | float,
    _with_one_error("Give one time: ISO 8601, or as in the training log"),
    AfterValidator(_mark_inline),
]


class HistoryEntry(RequestBody):
    """An item, and how the user interacted with it. Values are written as in the training log."""

    item: Id
    rating: Plain | None = None
    event: Plain | None = Field(None, description="An event type, such as view or purchase.")
    time: Plain | None = Field(None, description="ISO 8601, or as in the training log.")
    quantity: Plain | None = Field(None, description="A negative one is a return.")
    basket: Id | None = Field(None, description="Entries with the same one belong together, as in one order.")


ENTRY_TAGS = ("<id>", "<object>")  # Pydantic puts them in the place of an error
History = Annotated[
    list[
        Annotated[
            Annotated[Id, Tag("<id>")] | Annotated[HistoryEntry, Tag("<object>")],
            Discriminator(lambda entry: "<object>" if isinstance(entry, dict | HistoryEntry) else "<id>"),
        ]
    ],
    Field(max_length=MOST_HISTORY, fail_fast=True, description="Item ids or objects, oldest first."),
]


# The options of any other form, such as a path, are not served.
TYPES_BY_FORM: dict[Form, Any] = {
    "text": Text,
    "texts": Annotated[list[Text], Field(max_length=MOST_LISTED, fail_fast=True)],
    "id": Id,
    "items": Items,
    "history": History,
    "cart": Annotated[list[Id], Field(max_length=MOST_CART, fail_fast=True)],
    "time": Time,
    "conditions": Conditions,
    "rules": dict[str, Any],  # the library checks them, and names the rule
}


def options_of(function: Callable[..., Any]) -> Any:
    """A request class with a field for each option of a library function that HTTP can carry."""
    fields: dict[str, Any] = {
        name: _to_field(parameter)
        for name, parameter in list_options(function).items()
        if parameter.option.http and parameter.option.form in ("plain", *TYPES_BY_FORM)
    }
    return create_model(function.__name__, __base__=RequestBody, **fields)


def _to_field(parameter: Parameter) -> tuple[Any, Any]:
    option = parameter.option
    value_type = TYPES_BY_FORM.get(option.form, parameter.type)
    limits: dict[str, Any] = {"ge": option.minimum, "le": min(option.maximum, option.http_maximum)}
    finite_limits = {name: limit for name, limit in limits.items() if math.isfinite(limit)}
    if parameter.default is None:
        value_type = value_type | None
    return value_type, Field(parameter.default, description=parameter.help, **finite_limits)


class UserOrHistory(RequestBody):
    user: Id | None = Field(None, description="A stored user. With `history`, those items come after their own.")
    history: History | None = None

    @model_validator(mode="after")
    def _check_user_or_history(self) -> Self:
        if all(getattr(self, name, None) is None for name in ("user", "history", "cart", "carts")):
            raise ValueError('Say for whom, with "user", "history" or both')
        return self


class CartLine(RequestBody):
    cart: Id
    item: Id
    user: Id | None = Field(None, description="The cart's customer. Any of its lines may name them.")


class Recommend(UserOrHistory, options_of(Recommender.recommend)):  # type: ignore[misc]
    carts: list[CartLine] | None = Field(
        None, max_length=MOST_CART_LINES, fail_fast=True, description="Several carts, with a line for each item."
    )

    @field_validator("carts")
    @classmethod
    def _check_carts(cls, lines: list[CartLine] | None) -> list[CartLine] | None:
        if len({line.cart for line in lines or ()}) > MOST_CARTS:
            raise ValueError(f"Give at most {MOST_CARTS:,} carts")
        return lines


class Predict(options_of(Recommender.predict)):  # type: ignore[misc]
    rows: list[dict[str, Cell]] = Field(
        min_length=1,
        max_length=MOST_ROWS,
        fail_fast=True,
        description="Each row's cells by column: user, item and any context, or the columns of a table.",
    )

    @field_validator("rows")
    @classmethod
    def _check_columns(cls, rows: list[dict[str, Cell]]) -> list[dict[str, Cell]]:
        if not 1 <= len(set().union(*rows)) <= MOST_COLUMNS:
            raise ValueError(f"Give the rows from 1 to {MOST_COLUMNS:,} columns in all")
        return rows


class Similar(options_of(Recommender.similar)):  # type: ignore[misc]
    item: Id


class Explain(UserOrHistory, options_of(Recommender.explain)):  # type: ignore[misc]
    item: Id = Field(description="The item whose score to explain.")


class Audience(options_of(Recommender.audience)):  # type: ignore[misc]
    item: Id | None = Field(None, description="The item to find users for. Without one, who comes back at all.")


class Item(BaseModel):
    item: str
    title: str | None = Field(None, description="Absent if the model has no titles.")


class Recommended(Item):
    cart: str | None = Field(None, description="With `carts`: the cart that this completes.")
    rank: int
    score: float = Field(description="log P(next).")
    like: float | None = Field(
        None, description="P(like, given that the user chooses it). Absent if the model has none."
    )
    reason: str | None = Field(None, description="With `reasons`: text to show a person, or null if none is true.")


class Neighbour(Item):
    rank: int
    score: float = Field(description="The cosine of the two items' vectors.")


class Reason(Item):
    rank: int
    effect: float = Field(description="How far the score falls without this item in the history.")
    reason: str | None = Field(None, description="With `reasons`: text to show a person, or null if none is true.")


class Found(Item):
    events: int = Field(description="Its number of events.")


class Member(BaseModel):
    rank: int
    user: str
    probability: float = Field(description="That they take the item, or with none that they come back, in `days`.")


class Answer(BaseModel):
    notes: list[str] = Field(description="What was left out or assumed, such as unknown ids.")


class Recommendations(Answer):
    items: list[Recommended]


class Neighbours(Answer):
    items: list[Neighbour]


class Reasons(Answer):
    items: list[Reason]


class Members(Answer):
    users: list[Member]


class Matches(Answer):
    items: list[Found]


class Predictions(Answer):
    rows: list[dict[str, Cell]] = Field(description="The rows given, in their order, plus `like`.")


class Health(BaseModel):
    status: Literal["ok", "stale"] = Field(description="`stale`: the file is bad, and an earlier model answers.")
    problem: str | None = Field(description="What is wrong with the file.")
    model: str
    tasks: list[str]
    generation: int = Field(description="1 at the start, and one more after each swap.")
    modified: datetime = Field(description="When the file of the model in use was written.")


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the cure.")
