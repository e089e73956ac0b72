"""Find a log's order, quantity, click, time, title and label columns."""

import numpy as np

from nextlike.data.events import pack_pairs
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.words import Stage, guess_stage, label_key, parse_stage
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.roles.cancellations import find_status_columns
from nextlike.ingest.roles.cell_tests import FEW_VALUES, holds_numbers, holds_yes_or_no
from nextlike.ingest.roles.counters import find_counter
from nextlike.ingest.roles.label_values import find_funnel_column, find_value_column
from nextlike.ingest.roles.order_columns import find_named_order, find_order_by_values
from nextlike.ingest.roles.profile import Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import guess_log_time
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, sample_values
from nextlike.parsing.table import Table

_MAX_TITLES_AN_ITEM = 2  # on average


def guess_log_columns(profile: Profile, roles: Roles, options: ReadOptions) -> None:
    """Fill in the roles that the options left open. Each takes its column out of `roles.free`, so the order matters."""
    table = profile.whole
    roles.basket = roles.basket or find_named_order(profile, roles)
    roles.strength = roles.strength or _find_strength_column(table, roles)
    roles.clicked = _find_click_column(table, roles)
    if not roles.time and not options.file_order:
        free = roles.free + roles.context
        roles.time = guess_log_time(profile, roles, free) or find_counter(profile, roles, free)
    if not options.basket_col:
        roles.basket = _find_unnamed_order(profile, roles) or roles.basket
    if roles.basket and roles.user and not options.user_col and profile.is_empty(roles.user):
        roles.user = None
    titles = names.TITLE.among(roles.free + roles.item_columns)
    roles.title = next((name for name in titles if _holds_titles(profile, name, roles)), None)
    if roles.label is None:
        roles.label = _find_label_column(profile, roles, options)


def _find_unnamed_order(profile: Profile, roles: Roles) -> str | None:
    """Only in a log of sales, since a session with one date looks the same."""
    if roles.basket and not (profile.is_row_unique(roles.basket) or profile.is_mostly_blank(roles.basket)):
        return None
    has_order_names = names.BASKET.among(roles.columns) or find_status_columns(profile.table, roles)
    if not (has_order_names or (roles.strength or "") in names.QUANTITY):
        return None
    return find_order_by_values(profile, roles.free, user=roles.user, time=roles.time)


def _find_strength_column(table: Table, roles: Roles) -> str | None:
    candidates = names.STRENGTH.among(roles.free)
    return next((name for name in candidates if sample_values(table.columns[name]).share_matching(r"\d")), None)


def _find_click_column(table: Table, roles: Roles) -> str | None:
    candidates = names.CLICKED.among(roles.free + ([roles.label] if roles.label else []))
    return next((name for name in candidates if holds_yes_or_no(table, name)), None)


def _holds_titles(profile: Profile, name: str, roles: Roles) -> bool:
    """A column called `name` may be the customer's, which must never become a product's title."""
    if roles.user is None or roles.item is None:
        return True
    texts = profile.cells(name).index
    texts_an_item = _mean_texts_an_id(texts, profile.cells(roles.item).index)
    texts_a_user = _mean_texts_an_id(texts, profile.cells(roles.user).index)
    return texts_an_item <= min(_MAX_TITLES_AN_ITEM, texts_a_user)


def _mean_texts_an_id(texts: Array, ids: Array) -> float:
    has_both = (texts >= 0) & (ids >= 0)
    pairs = np.unique(pack_pairs(ids[has_both], texts[has_both]))
    return len(pairs) / max(len(np.unique(pairs >> 32)), 1)


def _find_label_column(profile: Profile, roles: Roles, options: ReadOptions) -> str | None:
    """The likeliest column of ratings or event types. One that holds a word of the `like` option comes first."""
    table, like = profile.whole, options.like
    columns = roles.free + ([roles.clicked] if roles.clicked else [])
    sampled = {name: sample_values(table.columns[name]).values for name in columns}
    words = {name: values.to_pylist() for name, values in sampled.items() if len(values) <= FEW_VALUES}
    candidates = _rank_label_columns(table, roles, columns, words)
    value = find_value_column(profile, roles)
    if value and (not candidates or candidates[0] in names.EVENT):
        candidates.insert(0, value)
    if not candidates:
        funnel = find_funnel_column(table, roles, options.time_format)
        candidates = [funnel] if funnel else []
    if like is not None:
        like_words = {label_key(part.strip()) for part in like.split(",") if any(map(str.isalpha, part))}
        holders = [name for name in [*candidates, *words] if like_words & set(map(label_key, words.get(name, ())))]
        candidates = holders + candidates + names.EVENT.among(words)
        if not candidates:
            raise NextlikeError(
                f"--like is a rule on a column of ratings or event types, and none was found in {table.name}. "
                f"Name it with --label-col. {describe_columns(table)}"
            )
    return candidates[0] if candidates else None


def _rank_label_columns(table: Table, roles: Roles, columns: list[str], words: dict[str, list[str]]) -> list[str]:
    """The `columns` that could be the label, likeliest first. `words` has the values of those with few."""

    def holds_ratings(name: str) -> bool:
        return holds_numbers(table, name) or holds_yes_or_no(table, name)

    stages = {name: [parse_stage(value) for value in values] for name, values in words.items()}
    # `paid` and `refunded` are event types as well, but in a status column they speak of one order.
    sales = {Stage.PURCHASE, Stage.RETURN}
    statuses = [name for name in find_status_columns(table, roles) if set(stages.get(name, [])) <= sales]

    ranked = [name for name in names.RATING.among(columns) if holds_ratings(name) or names.RATING.rank(name) == (0, 0)]
    ranked += [name for name in names.YES_NO.among(columns) if holds_ratings(name)]
    ranked += [name for name in names.EVENT.among(stages) if any(stage is not None for stage in stages[name])]
    ranked += [
        name for name in names.EVENT.among(words) if names.EVENT.rank(name) == (0, 0) and _spans_stages(words[name])
    ]
    ranked += [name for name, found in stages.items() if len(found) > 1 and None not in found and name not in statuses]
    return ranked + ([roles.clicked] if roles.clicked else [])


def _spans_stages(values: list[str]) -> bool:
    """Whether longer names, such as `Viewed Product` and `Placed Order`, tell a view from a later step."""
    stages = set(map(guess_stage, values))
    return Stage.VIEW in stages and not stages <= {None, Stage.VIEW, Stage.REJECTION}
