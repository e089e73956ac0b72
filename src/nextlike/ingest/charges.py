"""Find the lines of an order log that are not goods: postage, fees, discounts and adjustments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import Charges, pad_texts
from nextlike.ingest.catalogue.charge_names import Naming, read_namings
from nextlike.ingest.data_kind import LOG
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.verbs import is_order_log
from nextlike.parsing.findings import Finding, format_list
from nextlike.parsing.values import to_numpy

OPTIONS = "--charge, --not-charge"
MOST_SHOWN = 30
# Shares of an item's lines.
CREDITED_SHARE = 0.3
SINGLE_UNIT_SHARE = 0.8
ALONE_SHARE = 0.15


def fit_charges(preprocessor: Preprocessor, events: Events, options: ReadOptions) -> tuple[Preprocessor, list[Finding]]:
    """The preprocessor of a new fit with its charges, and the line that reports them."""
    given = _find_codes(preprocessor, options.charge, "--charge")
    goods = _find_codes(preprocessor, options.not_charge, "--not-charge")
    both = np.intersect1d(given, goods)
    if len(both):
        ids = format_list(preprocessor.items.ids(both))
        raise NextlikeError(f"--charge and --not-charge both name {ids}. Leave out one of them.")
    if preprocessor.kind != LOG:
        if len(given):
            raise NextlikeError("--charge is for a model that lists items. Fit fatrec on a log, or leave it out.")
        return preprocessor, []
    catalogue = replace(preprocessor.catalogue, charges=Charges(given=given, goods=goods))
    return update_charges(replace(preprocessor, catalogue=catalogue), events)


def update_charges(preprocessor: Preprocessor, events: Events) -> tuple[Preprocessor, list[Finding]]:
    """Guess again from all of a model's events, and report what has changed."""
    earlier = preprocessor.catalogue.charges
    if earlier is None:
        return preprocessor, []
    codes = earlier.given
    if is_order_log(preprocessor.schema):
        codes = np.union1d(codes, np.setdiff1d(_guess_charges(preprocessor, events), earlier.goods))
    findings = []
    for changed, verdict in (
        (np.setdiff1d(codes, earlier.codes), "not goods, so never recommended"),
        (np.setdiff1d(earlier.codes, codes), "now taken for goods"),
    ):
        if len(changed):
            findings.append(Finding("charges", f"{_name_items(preprocessor, changed)}: {verdict}", OPTIONS))
    catalogue = replace(preprocessor.catalogue, charges=replace(earlier, codes=codes))
    return replace(preprocessor, catalogue=catalogue), findings


def _find_codes(preprocessor: Preprocessor, ids: Sequence[str], option: str) -> Array:
    if not ids:
        return np.zeros(0, np.int64)
    codes = preprocessor.items.codes(list(ids))
    unknown = [item for item, code in zip(ids, codes, strict=True) if not code]
    if unknown:
        raise NextlikeError(
            f"{option} names {format_list(unknown)}, which is no item of the log. "
            f"Give ids as they stand there, with one {option} for each."
        )
    return np.unique(codes).astype(np.int64)


def _guess_charges(preprocessor: Preprocessor, events: Events) -> Array:
    namings = _read_item_namings(preprocessor)
    is_charge = namings == Naming.CHARGE
    is_doubtful = (namings != Naming.GOODS) & ~is_charge
    if is_doubtful.any():
        is_credited, is_added = _describe_lines(events, is_doubtful, len(preprocessor.users))
        is_charge |= is_credited | (is_added & (namings == Naming.IF_ADDED))
    return np.flatnonzero(is_charge)


def _read_item_namings(preprocessor: Preprocessor) -> Array:
    """Each item code's `Naming`. Beside a title, only an id that is surely a charge's counts: TAX-101 may be a book."""
    by_id = np.append(Naming.GOODS, read_namings(preprocessor.items.texts))
    titles = pad_texts(preprocessor.catalogue.titles, len(by_id))
    by_id[to_numpy(pc.is_valid(titles)) & (by_id != Naming.CHARGE)] = Naming.GOODS
    return np.maximum(by_id, read_namings(titles))


def _describe_lines(events: Events, chosen: Array, named_users: int) -> tuple[Array, Array]:
    """Which of the `chosen` items are often credited, and which are added once to orders of other things."""
    counts = np.zeros((5, len(chosen)))
    for _, block in events.blocks():
        rows = np.flatnonzero(chosen[block.item] & (block.kind != Kind.CANCELLED))
        basket = block.basket_number
        is_alone = np.bincount(basket)[basket[rows]] == 1
        is_credit = block.kind[rows] == Kind.RETURNED
        columns = (None, is_credit, block.strength[rows] == 1, is_alone, block.user[rows] < named_users)
        for total, weights in zip(counts, columns, strict=True):
            total += np.bincount(block.item[rows], weights, len(chosen))
    lines, credits, single_units, alone, named = counts
    is_credited = (credits > 1) & (credits >= CREDITED_SHARE * lines)
    # Credits to no customer are dropped in reading. What is left of such an item is a few lines with no customer.
    if events.offsets[named_users] > len(events) / 2:
        is_credited |= (lines > 0) & (named == 0)
    is_added = (lines > 0) & (single_units >= SINGLE_UNIT_SHARE * lines) & (alone <= ALONE_SHARE * lines)
    return is_credited, is_added


def _name_items(preprocessor: Preprocessor, codes: Array) -> str:
    ids = [str(item) for item in preprocessor.items.ids(codes)]
    titles = preprocessor.titles(codes)
    if titles is not None:
        ids = [item if title in (None, item) else f"{item} ({title})" for item, title in zip(ids, titles, strict=True)]
    return format_list(ids, MOST_SHOWN)
