"""What requests and answers hold, and their limits. The OpenAPI schema is made from these classes.

The library reads a string given for `among`, `exclude` or rows as a path. Here they can only be lists.
"""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core.core_schema import custom_error_schema

MOST_BODY_BYTES = 2**20
MOST_K = 1_000
MOST_HISTORY = 2_000
MOST_LISTED = 20_000
MOST_ROWS = 1_000
MOST_COLUMNS = 1_000
MOST_ID_LENGTH = 1_000
MOST_WHERE_LENGTH = 5_000
MOST_SEARCH_LENGTH = 200


def _refused_with(message: str) -> GetPydanticSchema:
    """One message for a union, in place of one for each of its members."""
    return GetPydanticSchema(
        lambda source, handler: custom_error_schema(handler(source), "shape", custom_error_message=message)
    )


Id = Annotated[
    str,
    Field(min_length=1, max_length=MOST_ID_LENGTH, strict=False, coerce_numbers_to_str=True),
    WithJsonSchema({"type": ["string", "number"], "minLength": 1, "maxLength": MOST_ID_LENGTH}),
]
K = Annotated[int, Field(ge=1, le=MOST_K, description="The most items to list.")]
Items = Annotated[list[Id], Field(max_length=MOST_LISTED, fail_fast=True)]
Value = str | bool | int | float | None
Cell = Annotated[
    Value | Annotated[list[Value], Field(fail_fast=True)],
    _refused_with("Give text, a finite number, true, false, null, or a flat list of those"),
]
Comparisons = dict[Literal["=", "==", "!=", "<", "<=", ">", ">="], Cell]
Conditions = Annotated[
    dict[str, Cell | Comparisons] | Annotated[list[str], Field(fail_fast=True)],
    _refused_with('Give {"COLUMN": VALUE}, {"COLUMN": [VALUE, ...]}, {"COLUMN": {"<=": VALUE}} or ["COLUMN<=VALUE"]'),
]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


Text = Annotated[str, Field(max_length=MOST_ID_LENGTH)]
Plain = Annotated[
    Text | bool | int | float,
    _refused_with(f"Give a finite number, true, false, or text of at most {MOST_ID_LENGTH:,} characters"),
]


class HistoryEntry(Question):
    """An item, and how it was taken. Values are written as in the training log."""

    item: Id
    rating: Plain | None = None
    event: Plain | None = Field(None, description="An event type, such as view or purchase.")
    time: Plain | None = Field(None, description="ISO 8601, or as in the training log.")
    quantity: Plain | None = Field(None, description="A negative one is a return.")
    basket: Id | None = Field(None, description="Entries with the same one were taken together.")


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


class AboutSomeone(Question):
    user: Id | None = Field(None, description="A stored user. With `history`, those items come after their own.")
    history: History | None = None

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError('Say for whom, with "user", "history" or both')
        return self


class Recommend(AboutSomeone):
    k: K = 10
    among: Items | None = Field(None, description="Only these items.")
    exclude: Items | None = Field(None, description="Never these items.")
    where: Conditions | None = Field(
        None,
        description='Only such items: ["genres!=Horror", "price<=5"] or {"genres": ["Comedy"], "price": {"<=": 5}}.',
    )
    seen: Literal["auto", "exclude", "include", "only"] = Field("auto", description="Items that the user has taken.")
    rank_by: Literal["next", "like", "both"] = Field("next", description="What to sort by.")
    tail: float = Field(0.0, ge=0, le=1, description="How far to favour rare items.")

    @field_validator("where")
    @classmethod
    def _is_short(cls, where: object) -> object:
        if len(str(where)) > MOST_WHERE_LENGTH:
            raise ValueError(f"Give at most {MOST_WHERE_LENGTH:,} characters of conditions")
        return where


class Predict(Question):
    rows: list[dict[str, Cell]] = Field(
        min_length=1,
        max_length=MOST_ROWS,
        fail_fast=True,
        description="Each row's cells by column: user, item and any context, or the columns of a table.",
    )
    history: History | None = None

    @field_validator("rows")
    @classmethod
    def _is_narrow(cls, rows: list[dict[str, Cell]]) -> list[dict[str, Cell]]:
        if not 1 <= len(set().union(*rows)) <= MOST_COLUMNS:
            raise ValueError(f"Give the rows from 1 to {MOST_COLUMNS:,} columns in all")
        return rows


class Similar(Question):
    item: Id
    k: K = 10


class Explain(AboutSomeone):
    item: Id = Field(description="The item whose score to explain.")
    k: K = 5


class Item(BaseModel):
    item: str
    title: str | None = Field(None, description="Absent if the model has no titles.")


class Recommended(Item):
    rank: int
    score: float = Field(description="log P(next).")
    like: float | None = Field(None, description="P(like, given that the user takes it). Absent if the model has none.")


class Neighbour(Item):
    rank: int
    score: float = Field(description="The cosine of the two items' vectors.")


class Reason(Item):
    rank: int
    effect: float = Field(description="How far the score falls without this item in the history.")


class Found(Item):
    events: int = Field(description="How often it was taken.")


class Answer(BaseModel):
    notes: list[str] = Field(description="What was left out or assumed, such as unknown ids.")


class Recommendations(Answer):
    items: list[Recommended]


class Neighbours(Answer):
    items: list[Neighbour]


class Reasons(Answer):
    items: list[Reason]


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
