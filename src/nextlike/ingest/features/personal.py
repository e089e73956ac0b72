"""Columns that say who a user is or how to reach them. A model must not learn their values, since it stores those."""

import re

import numpy as np

from nextlike.data.events import pack_pairs
from nextlike.data.fields import Array
from nextlike.ingest.features.guess import has_time_name
from nextlike.parsing import names
from nextlike.parsing.columns import sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import argsort_stable
from nextlike.parsing.table import Table

_CONTACT_WORD = re.compile(
    r"\w*(?:phone|mobile?|telefon\w*|handy|celular|msisdn|gsm|whatsapp|email|mail|street|strasse|address|adresse|direccion"
    r"|card|karte|iban|passport)(?:no|nr|num|number|nummer|line)?|tel|cell|fax|contact|addr|cc|pan|ssn|ip|ipv"
)
_POSTAL_WORD = re.compile(r"\w*(?:zip|zipcode|postcode|postal\w*|postleitzahl|pincode)|plz|cep|cp|cap|pocztowy")
_LAST_DIGITS = re.compile("last(?:4|four|digits)")
_PERSONS_NAME = names.Names(
    ("(?:billing|shipping)?(?:first|last|full|sur|customer|recipient|cardholder|billing|shipping|vor|nach)name",)
)
_EMAIL = r"^[^@\s]+@[^@\s]+\.\w+$"
_HAS_NUMBER = r"\d.*\d.*\d|\d\S* \pL"  # three digits, or a house number and a street
_LONG_NUMBER = r"^[+(*x]*(?:\d[ ()./-]*){7,}$"
_AMOUNT = r"^\d+[.,]\d*[1-9]\d*$"
_AMOUNT_WORDS = {"amount", "balance", "limit", "count", "total", "price", "fee", "minutes", "calls", "days", "spend"}
_MAX_CHANGE_RATIO = 0.1  # how often a user's rows may differ, as a share of how often random rows do


def is_contact_column(table: Table, name: str) -> bool:
    """A name, phone, email, street address, card or the like. `phone` holding yes and no is a feature."""
    cells = sample_values(table.columns[name])
    words = names.split_words(name)
    if cells.share_matching(_EMAIL) > 0.5 or (name in _PERSONS_NAME and len(cells) > 1):
        return True
    is_named = any(map(_CONTACT_WORD.fullmatch, words)) or bool(_LAST_DIGITS.search(names.fold_name(name)))
    return is_named and not _is_amount_name(name) and _holds_numbers(cells)


def describes_users(table: Table, name: str, user: Array) -> bool:
    """Whether a log's column keeps to one value for each `user`, or its values are one user's each."""
    cells = Distinct.of(table.columns[name])
    return _is_constant_by_user(cells, user) or _is_private(cells, user)


def is_personal_number(table: Table, name: str, user: Array | None) -> bool:
    """Whatever its name: long numbers, such as phones or loyalty cards, that no two of `user` share."""
    cells = sample_values(table.columns[name])
    is_long = cells.share_matching(_LONG_NUMBER) > 0.9 and cells.share_matching(_AMOUNT) == 0
    if not is_long or _is_amount_name(name) or has_time_name(name):
        return False
    return user is None or _share_of_one_user(Distinct.of(table.columns[name]), user, min_rows=1) > 0.5


def _is_private(cells: Distinct, user: Array) -> bool:
    """Such as the postcodes of a customer's two addresses. A value that occurs once ties no rows together."""
    return _share_of_one_user(cells, user, min_rows=2) > 0.5


def _share_of_one_user(cells: Distinct, user: Array, min_rows: int) -> float:
    """The share of rows whose value has `min_rows` or more, all of one user. 0 if the table has just one user."""
    given = (cells.index >= 0) & (user >= 0)
    if not given.any() or not np.ptp(user[given]):
        return 0.0
    pairs = np.unique(pack_pairs(cells.index[given], user[given]))
    users_a_value = np.bincount(pairs >> 32, minlength=len(cells))
    is_own = (users_a_value == 1) & (cells.counts >= min_rows)
    return float(is_own[cells.index[given]].mean())


def is_postal_column(name: str) -> bool:
    return any(map(_POSTAL_WORD.fullmatch, [*names.split_words(name), names.fold_name(name)]))


def _is_amount_name(name: str) -> bool:
    return bool(_AMOUNT_WORDS.intersection(names.split_words(name)))


def _holds_numbers(cells: Distinct) -> bool:
    return cells.share_matching(_HAS_NUMBER) > 0.5 and cells.share_matching(_AMOUNT) < 0.5


def _is_constant_by_user(cells: Distinct, user: Array) -> bool:
    """Whether two rows of one user differ far less often than two rows at random do."""
    rows = np.flatnonzero((cells.index >= 0) & (user >= 0))
    rows = np.random.default_rng(0).permutation(rows)  # or the lines of one order would always be neighbours
    rows = rows[argsort_stable(user[rows])]
    same_user = user[rows[1:]] == user[rows[:-1]]
    differs = cells.index[rows[1:]] != cells.index[rows[:-1]]
    by_chance = 1 - np.sum(np.square(cells.counts / max(cells.counts.sum(), 1)))
    changes = np.count_nonzero(differs & same_user)
    return bool(by_chance > 0 and changes <= _MAX_CHANGE_RATIO * by_chance * same_user.sum())
