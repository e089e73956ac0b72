"""What a model file holds of the preprocessor: ids, and all that is needed to read later files like the first."""

from typing import Any, Literal

import numpy as np

from nextlike.ingest.catalogue.catalogue import Catalogue, Charges
from nextlike.ingest.data_kind import LOG, LOG_AS_ROWS, TABLE
from nextlike.ingest.features.coders import CategoryCoder, DateCoder, ListCoder, NumberCoder
from nextlike.ingest.features.encoder import FeatureColumn, FeatureEncoder
from nextlike.ingest.features.text import SentenceCoder, WordCoder
from nextlike.ingest.features.vectors import VectorCoder
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.labels.rules import RatingRule, WordRule
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.unnesting.continued import ContinuedRows
from nextlike.ingest.unnesting.lists import InnerFields, Lines, RecordLists, ValueLists
from nextlike.ingest.unnesting.wide import Matrix, Slots
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.storage.stored_types import (
    DictOf,
    Json,
    Key,
    NamedArrays,
    Nullable,
    NumericArray,
    OneOf,
    Record,
    Texts,
    TupleOf,
)

COLUMN = Json(str | None)
COLUMNS = Json(list[str])


class RolesRecord(Record):
    """Stores the kind of data as two flags."""

    def list_fields(self, python_class: type) -> set[str]:
        return (super().list_fields(python_class) - {"kind"}) | {"is_table", "keeps_every_row"}

    def get_field(self, value: Roles, field: str) -> Any:
        flags = {"is_table": value.kind == TABLE, "keeps_every_row": value.kind != LOG}
        return flags[field] if field in flags else getattr(value, field)

    def build(self, values: dict[str, Any]) -> Roles:
        is_table = values.pop("is_table")
        keeps_every_row = values.pop("keeps_every_row")
        if is_table:
            return Roles(**values, kind=TABLE)
        return Roles(**values, kind=LOG_AS_ROWS if keeps_every_row else LOG)


ROLES = RolesRecord(
    "roles",
    Roles,
    Key("columns", COLUMNS, "All columns of the training file, in order."),
    Key("has_header", Json(bool), "Whether the file named them."),
    Key("user", COLUMN, "The column of user ids."),
    Key("item", COLUMN, "The column of item ids."),
    Key("label", COLUMN, "The column that the like rule reads."),
    Key("basket", COLUMN, "The column of order ids."),
    Key("strength", COLUMN, "The column of quantities or play counts."),
    Key("session", COLUMN, "The column of session ids."),
    Key("clicked", COLUMN, "The column that tells clicks from impressions."),
    Key("title", COLUMN, "The column of item titles."),
    Key("line", COLUMN, "The column that numbers an order's lines.", older=None),
    Key("status", COLUMNS, "Columns that may mark an order as cancelled.", older=[]),
    Key("time", COLUMNS, "Columns that make up the time."),
    Key("context", COLUMNS, "Features known before an event."),
    Key("details", COLUMNS, "Features known only after it."),
    Key("item_columns", COLUMNS, "Columns that describe the item, and are item features.", older=[]),
    Key("shared_item_columns", COLUMNS, "Those of them that only fill the blanks of the item file.", older=[]),
    Key("personal", COLUMNS, "Columns about a person, which are left out.", older=[]),
    Key("ignored", COLUMNS, "Columns that were ignored on request."),
    Key("is_table", Json(bool), "Whether the data is a plain table, not a log."),
    Key("keeps_every_row", Json(bool), "Whether equal rows are separate events."),
)

CLOCK = Record(
    "clock",
    Clock,
    Key("formats", Json(dict[str, str]), "The format of each date, time or counter column."),
    Key("parts", Json(dict[str, str]), "The unit of each numeric column, such as year, hour or hhmm."),
    Key("recent", Json(bool), "Whether the training file had Unix times of recent decades.", older=False),
)

RATING_RULE = Record(
    "rating rule",
    RatingRule,
    Key("column", Json(str), "The label column."),
    Key("comparison", Json(str), "The operator that makes a rating a like."),
    Key("operands", Json(list[float]), "What the rating is compared with."),
    Key("steps", Json(list[float]), "The lowest rating of each level."),
    Key("unrated", Json(str | None), "The value that means no rating."),
    Key("closed", Json(bool), "Whether only the steps are valid ratings."),
    Key("scale", Json(list[float] | None), "The lowest and highest valid rating."),
    Key("form", Json(Literal["rating"]), "What the labels are."),
)

WORD_RULE = Record(
    "word rule",
    WordRule,
    Key("column", Json(str), "The label column."),
    Key("values", Json(list[str]), "The labels, in order of level."),
    Key("likes", Json(list[str]), "Those that are likes."),
    Key("unrated", Json(str | None), "The value that means no label."),
    Key("form", Json(Literal["classes", "events"]), "What the labels are."),
)

_KNOTS = Key("knots", NumericArray("float", "knots"), "Quantiles, each with a token.")
_VOCABULARY = Key("vocabulary", Texts(), "The values that have a token.")
_POOLED = Key("pooled", Json(bool), "Whether the token for rare values was trained.")

CODERS = (
    Record(
        "number",
        NumberCoder,
        Key("style", Json(str), "The decimal and thousands separators."),
        _KNOTS,
        Key("common", NumericArray("float", "values"), "Values that also have a token of their own."),
    ),
    Record(
        "date",
        DateCoder,
        Key("format", Json(str), "The time format."),
        _KNOTS,
        Key("weekdays", NumericArray("int", "values"), "The weekdays that have a token."),
        Key("months", NumericArray("int", "values"), "The months that have a token."),
        Key("hours", NumericArray("int", "values"), "The hours that have a token."),
    ),
    Record("category", CategoryCoder, _VOCABULARY, _POOLED),
    Record(
        "list",
        ListCoder,
        Key("separator", Json(str), "What stands between entries."),
        Key("longest", Json(int), "The most entries kept of a cell."),
        _VOCABULARY,
        _POOLED,
    ),
    Record(
        "text",
        WordCoder,
        Key("longest", Json(int), "The most words kept of a cell."),
        Key("hashes", NumericArray("int", "words"), "The known words' CRC-32 hashes, sorted."),
        Key("idf", NumericArray("float", "words"), "Their inverse document frequencies."),
    ),
    Record(
        "text vector",
        SentenceCoder,
        Key("model", Json(str), "The sentence-transformers model's name or folder."),
        Key("mean", NumericArray("float", "width"), "The mean of its vectors."),
        Key("axes", NumericArray("float", "width, dimensions"), "Their scaled principal components."),
        Key("fingerprint", Nullable(NumericArray("float", "probes, width")), "Its vectors of fixed texts.", older=None),
    ),
    Record(
        "vector",
        VectorCoder,
        Key("mean", NumericArray("float", "width"), "The mean of the given vectors."),
        Key("axes", NumericArray("float", "width, dimensions"), "Their scaled principal components."),
    ),
)

FEATURE_COLUMN = Record(
    "feature column",
    FeatureColumn,
    Key("name", Json(str), "The column's name."),
    Key("coder", OneOf(CODERS), "How its values become tokens."),
    Key("had_missing", Json(bool), "Whether the token for a missing value was trained."),
)

FEATURE_ENCODER = Record(
    "feature encoder",
    FeatureEncoder,
    Key("columns", TupleOf(FEATURE_COLUMN), "The columns in use."),
    Key("left_out", Json(dict[str, str]), "The other columns, each with the reason."),
)

_STEP = (
    Key("renamed", Json(dict[str, str]), "New names of the other columns."),
    Key("dropped", COLUMNS, "Columns that are left out."),
    Key("row_id", COLUMN, "A column to add, which tells the given rows apart."),
    Key("is_ordered", Json(bool), "Whether the new rows are in the order of time."),
)

UNNESTING_STEPS = (
    Record(
        "value lists",
        ValueLists,
        *_STEP,
        Key("columns", COLUMNS, "The columns of lists, the items' first."),
        Key("entry_names", COLUMNS, "The column that each one's entries become."),
        Key("separator", Json(str), "What stands between entries."),
        Key("has_quantities", Json(bool), "Whether an entry may give a quantity too.", older=False),
    ),
    Record(
        "record lists",
        RecordLists,
        *_STEP,
        Key("column", Json(str), "The column of objects."),
        Key("field_names", Json(dict[str, str]), "The column that each field becomes."),
    ),
    Record(
        "continued rows",
        ContinuedRows,
        *_STEP,
        Key("keys", COLUMNS, "The columns that are blank in a row that continues an order."),
        Key("columns", COLUMNS, "The columns that such a row takes from the one above."),
    ),
    Record("inner fields", InnerFields, *_STEP),
    Record("lines", Lines, *_STEP, Key("first_cell", COLUMN, "What a line's first cell is, if no item.")),
    Record("slots", Slots, *_STEP, Key("stem", Json(str), "The columns' names without their numbers.")),
    Record(
        "matrix",
        Matrix,
        *_STEP,
        Key("keys", COLUMNS, "The columns that say whose a row is."),
        Key("across", Json(Literal["item", "user"]), "What the other columns' names are."),
        Key("value", COLUMN, "The column that the cells become, unless they only mark."),
        Key("zero_is_blank", Json(bool), "Whether a 0 is no event."),
    ),
)

INPUT_SCHEMA = Record(
    "input schema",
    Schema,
    Key("roles", ROLES, "What each column is for."),
    Key("clock", CLOCK, "How times are read."),
    Key("rule", Nullable(OneOf((RATING_RULE, WORD_RULE))), "The like rule."),
    Key("file_order", Json(bool), "Whether the order of the rows stands for time."),
    Key("encoding", Json(str | None), "The text encoding that was asked for."),
    Key("guests", Json(list[str]), "User ids that stand for nobody in particular."),
    Key("has_like", Json(bool), "Whether there are likes to learn."),
    Key("encoders", DictOf(FEATURE_ENCODER), "For the groups context, details, item and user."),
    Key("one_rating_a_pair", Json(bool), "Whether a later rating replaces an earlier one.", older=False),
    Key("revisits_are_targets", Json(bool), "Whether a repeated view in a funnel is a next item.", older=False),
    Key("unnesting", TupleOf(OneOf(UNNESTING_STEPS)), "The steps that make a row of each event.", older=()),
)

VOCABULARY = Record(
    "vocabulary",
    Vocabulary,
    Key("texts", Texts(), "The ids, from code 1. Code 0 is unknown."),
    Key("integers", Json(bool), "Whether they are returned as integers."),
)

CHARGES = Record(
    "charges",
    Charges,
    Key("given", NumericArray("int", "codes"), "The items that `--charge` named."),
    Key("goods", NumericArray("int", "codes"), "The items that `--not-charge` named."),
    Key("codes", NumericArray("int", "codes"), "All charges, given or guessed."),
)

CATALOGUE = Record(
    "catalogue",
    Catalogue,
    Key("titles", Nullable(Texts()), "A title for each item code."),
    Key("attributes", DictOf(Texts()), "The columns that `--where` filters on."),
    Key("charges", Nullable(CHARGES), "The items that are not goods; none if they are not looked for.", older=None),
)

FORGOTTEN_USERS = Record(
    "forgotten users",
    ForgottenUsers,
    Key(
        "entries",
        NumericArray("int", "entries, 3"),
        "An id's hash, what marks its events as old, and that mark's value.",
        older=np.zeros((0, 3), np.int64),
    ),
)

DEDUP_INDEX = Record(
    "dedup index",
    DedupIndex,
    Key("marks", NamedArrays(), "Hashes and flags of each stored event, or of a table's rows."),
    Key("files", NumericArray("int", "files, 2"), "Each applied file's row count and sum of row hashes."),
    Key(
        "lines",
        NumericArray("int", "lines, 5"),
        "The order lines that events were summed from.",
        older=np.zeros((0, 5), np.int64),
    ),
    Key("forgotten", FORGOTTEN_USERS, "Whose old events must not come back."),
    Key(
        "merges",
        NumericArray("int", "merges, 2"),
        "The hash of each visitor who signed in, and that of their account.",
        older=np.zeros((0, 2), np.int64),
    ),
)

PREPROCESSOR = Record(
    "preprocessor",
    Preprocessor,
    Key("schema", INPUT_SCHEMA, "What was guessed about the training file."),
    Key("users", VOCABULARY, "The user ids."),
    Key("items", VOCABULARY, "The item ids."),
    Key("catalogue", CATALOGUE, "What is known of each item as text."),
    Key("dedup", DEDUP_INDEX, "What tells new events from stored ones."),
    Key("rules", Json(dict), "The stored rules by kind, as in a rules file, each with a `label`.", older={}),
)
