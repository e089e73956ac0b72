"""What a model file holds. docs/format.md is generated from these declarations.

To store a new field, add a `Key` with `older=`, the value that files without it get. If you rename a field, give its
`Key` the new name as `attribute=`, and files stay as they are. Any other change needs a migration.
"""

from dataclasses import dataclass
from typing import Any

from nextlike.data.combinations import CombinationCounts
from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields, Layout
from nextlike.data.histories import Histories
from nextlike.data.like_rates import LikeRates
from nextlike.data.statistics import Statistics
from nextlike.ingest.packing import Arrays
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ranking.like_stack import LikeStack
from nextlike.specs.base import Sizes
from nextlike.storage.preprocessor_schema import PREPROCESSOR
from nextlike.storage.stored_types import Json, Key, NamedArrays, Nullable, NumericArray, Record

FORGOTTEN_USERS_ARRAY = "preprocessor.dedup.forgotten.entries"  # read alone, before a model file is replaced


@dataclass(frozen=True)
class RankerOptions:
    """What it takes to build a ranker before its arrays are loaded."""

    settings: dict[str, Any]
    sizes: Sizes
    calibration: tuple[float, float]


@dataclass(frozen=True)
class FileContents:
    """A fitted model as plain data."""

    evaluation: dict[str, Any]
    record: dict[str, Any]
    preprocessor: Preprocessor
    ranker: RankerOptions
    network: Arrays
    network_size: tuple[int, int] | None
    statistics: Statistics
    signals: Arrays
    blend: Arrays
    like_stack: LikeStack | None
    carts: Arrays
    clusters: Array | None
    histories: Histories
    user_states: Array | None


LAYOUT = Record(
    "layout",
    Layout,
    Key("slots", Json(tuple[int, ...]), "How many slots each column takes."),
    Key("tokens", Json(int), "How many tokens the columns have together."),
    Key("scales", Json(tuple[tuple[int, int], ...]), "Each number or date column's first quantile token, and count."),
)

SIZES = Record(
    "sizes",
    Sizes,
    Key("events", Json(int), "Events at the fit."),
    Key("users", Json(int), "Rows of a user table, with row 0 for unknown users."),
    Key("items", Json(int), "Rows of an item table, with row 0 for unknown items."),
    Key("typical_steps", Json(int), "Baskets in the history of the median event."),
    Key("has_like", Json(bool), "Whether the data has like labels."),
    Key("ordered", Json(bool), "Whether events have an order."),
    Key("repeats", Json(bool), "Whether users often return to an item."),
    Key("item_fields", LAYOUT, "The item features."),
    Key("user_fields", LAYOUT, "The user features."),
    Key("context", LAYOUT, "The features known before an event."),
    Key("details", LAYOUT, "The features known after it."),
    Key("categories", Json(int), "Distinct values in the context's category columns; 0 if not counted.", older=0),
)

RANKER = Record(
    "ranker",
    RankerOptions,
    Key("settings", Json(dict[str, bool | float | str]), "The model's settings, under their `--set` names."),
    Key("sizes", SIZES, "The shape of the data."),
    Key("calibration", Json(tuple[float, float]), "Slope and intercept for the head's like logit."),
)

COMBINATIONS = Record(
    "combinations",
    CombinationCounts,
    Key("columns", NumericArray("int", "columns"), "The counted columns: 0 user, 1 item, 2 and up a context slot."),
    Key("multipliers", NumericArray("int", "columns, combinations"), "Of the hash; 0 for a column that is left out."),
    Key(
        "keys", NumericArray("int", "keys"), "Ascending: the combination's number, its user, and a hash of its values."
    ),
    Key("counts", NumericArray("int", "keys, 2"), "Rows that are not liked, and rows that are."),
)

STATISTICS = Record(
    "statistics",
    Statistics,
    Key("item_counts", NumericArray("int", "items"), "Events of each item."),
    Key("user_counts", NumericArray("int", "users"), "Events of each user."),
    Key("target_encoding", NumericArray("float", "folds, items, 4"), "Out-of-fold label statistics of each item."),
    Key("typical", NumericArray("float", "3"), "Mean grade, its standard deviation, and the like rate."),
    Key("combinations", Nullable(COMBINATIONS), "A table's counts of combinations of values.", older=None),
    Key("charges", Nullable(NumericArray("int", "codes")), "The items that are never listed.", older=None),
)

LIKE_RATES = Record(
    "like rates",
    LikeRates,
    Key("item_bias", NumericArray("float", "items"), "Each item's bias, in logits."),
    Key("column_bias", NumericArray("float", "items"), "The bias of its columns' values."),
    Key("column_count", NumericArray("float", "items"), "How common those values are."),
    Key("likes_per_trial", Json(float), "Likes for each rating, impression or funnel."),
    Key("carts_per_trial", Json(float), "Likewise, steps between the view and the like."),
)

LIKE_STACK = Record(
    "like stack",
    LikeStack,
    Key("has_funnels", Json(bool), "Whether the log has funnels or impressions, and not ratings."),
    Key("weights", Json(dict[str, float]), "Each feature's weight in the like logit, by name."),
    Key("rates", LIKE_RATES, "The items' smoothed rates."),
    Key("neighbours", NumericArray("int", "items, neighbours"), "Each item, and those that it co-occurs with most."),
    Key("similarity", NumericArray("float", "items, neighbours"), "Their weights, from 0 to 1."),
)

FEATURES = Record(
    "features",
    Fields,
    Key("tokens", NumericArray("int", "rows, slots"), "The token in each slot."),
    Key("weights", NumericArray("float", "rows, slots"), "Its weight; 0 for an unused slot."),
    Key("layout", LAYOUT, "Which slots and tokens belong to which column."),
)

EVENTS = Record(
    "events",
    Events,
    Key("users", Json(int), "The number of histories."),
    Key("user", NumericArray("int", "events"), "The history that the event is in, ascending."),
    Key("item", NumericArray("int", "events"), "The item's code."),
    Key("time", NumericArray("int", "events"), "Microseconds or a counter; the lowest int64 for none."),
    Key("basket", NumericArray("int", "events"), "Equal for neighbouring events of one basket."),
    Key("kind", NumericArray("int", "events"), "0 taken, 1 follow-up, 2 shown, 3 returned, 4 cancelled, 5 undone."),
    Key("level", NumericArray("int", "events"), "Which rating or event type, from 1; 0 for none."),
    Key("grade", NumericArray("float", "events"), "The rating; NaN for none."),
    Key("liked", NumericArray("int", "events"), "Whether the event meets the like rule; -1 for none."),
    Key("label", NumericArray("int", "events"), "The target of `like`; -1 for none."),
    Key("strength", NumericArray("float", "events"), "The quantity or play count."),
    Key("context", FEATURES, "Features known before the event."),
    Key("details", FEATURES, "Features known after it."),
)

HISTORIES = Record(
    "histories",
    Histories,
    Key("events", EVENTS, "All events, sorted by user and time."),
    Key("fields", FEATURES, "Each history's user features."),
    Key("codes", NumericArray("int", "histories"), "Each history's row in a user table; 0 if anonymous."),
)

MODEL_FILE = Record(
    "model file",
    FileContents,
    Key("evaluation", Json(dict), "What `fit --json` prints. Its `model` is the model's registered name."),
    Key("record", Json(dict), "What `inspect` adds: the guesses, the training curve and the last update."),
    Key("preprocessor", PREPROCESSOR, "From files and ids to codes."),
    Key("ranker", RANKER, "How to build the network."),
    Key("network", NamedArrays(), "The network's PyTorch state dict."),
    Key("network_size", Nullable(Json(tuple[int, int])), "Its parameters, and all its entries.", older=None),
    Key("statistics", STATISTICS, "Counts and means of the training events."),
    Key("signals", NamedArrays(), "Each signal's arrays, under its name."),
    Key("blend", NamedArrays(), "The weight of the network and of each signal's features, and the ranker's, by name."),
    Key("like_stack", Nullable(LIKE_STACK), "What is added to the head's like logit.", older=None),
    Key("carts", NamedArrays(), "Counts of orders by item and by pair, and the carts' ranker.", older={}),
    Key("clusters", Nullable(NumericArray("int", "items")), "The index of a large catalogue.", older=None),
    Key("histories", HISTORIES, "The users' events and features."),
    Key("user_states", Nullable(NumericArray("float", "users, width")), "Cached encodings of the histories."),
)
