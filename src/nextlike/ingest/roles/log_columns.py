"""Find a log's order, quantity, click, title and label columns."""

import numpy as np

from nextlike.data.events import pack_pairs
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.words import Stage, label_key, parse_stage
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.roles.cancellations import find_status_columns
from nextlike.ingest.roles.cell_tests import FEW_VALUES, holds_numbers, holds_yes_or_no
from nextlike.ingest.roles.id_columns import find_order_column
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import Table

_MAX_TITLES_AN_ITEM = 2  # on average


def guess_log_columns(table: Table, roles: Roles, options: ReadOptions) -> None:
    """Fill in the roles that the options left open. Each takes its column out of `roles.free`, so the order matters."""
    roles.basket = roles.basket or find_order_column(roles)
    roles.strength = roles.strength or _find_strength_column(table, roles)
    roles.clicked = _find_click_column(table, roles)
    titles = names.TITLE.among(roles.free + roles.item_columns)
    roles.title = next((name for name in titles if _holds_titles(table, name, roles)), None)
    roles.label = roles.label or _find_label_column(table, roles, options.like)


def _find_strength_column(table: Table, roles: Roles) -> str | None:
    candidates = names.STRENGTH.among(roles.free)
    return next((name for name in candidates if sample_values(table.columns[name]).share_matching(r"\d")), None)


def _find_click_column(table: Table, roles: Roles) -> str | None:
    candidates = names.CLICKED.among(roles.free + ([roles.label] if roles.label else []))
    return next((name for name in candidates if holds_yes_or_no(table, name)), None)


def _holds_titles(table: Table, name: str, roles: Roles) -> bool:
    """A column called `name` may be the customer's, which must never become a product's title."""
    if roles.user is None or roles.item is None:
        return True
    texts = Distinct.of(table.columns[name]).index
    texts_an_item = _mean_texts_an_id(texts, Distinct.of(table.columns[roles.item]).index)
    texts_a_user = _mean_texts_an_id(texts, Distinct.of(table.columns[roles.user]).index)
    return texts_an_item <= min(_MAX_TITLES_AN_ITEM, texts_a_user)


def _mean_texts_an_id(texts: Array, ids: Array) -> float:
    has_both = (texts >= 0) & (ids >= 0)
    pairs = np.unique(pack_pairs(ids[has_both], texts[has_both]))
    return len(pairs) / max(len(np.unique(pairs >> 32)), 1)


def _find_label_column(table: Table, roles: Roles, like: str | None) -> str | None:
    """The likeliest column of ratings or event types. One that holds a word of the `like` option comes first."""
    columns = roles.free + ([roles.clicked] if roles.clicked else [])
    sampled = {name: sample_values(table.columns[name]).values for name in columns}
    words = {name: values.to_pylist() for name, values in sampled.items() if len(values) <= FEW_VALUES}
    candidates = _rank_label_columns(table, roles, columns, words)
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
    ranked += [name for name, found in stages.items() if len(found) > 1 and None not in found and name not in statuses]
    return ranked + ([roles.clicked] if roles.clicked else [])
