"""A model's data with users or events taken out."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import DAY, NO_TIME, UNKNOWN
from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import Basis, Evidence, ForgottenUsers, gather_evidence, row_basis, time_basis
from nextlike.ingest.hashing import hash_texts
from nextlike.ingest.logs.dedup import ROWS_REMEMBERED
from nextlike.ingest.vocabulary import Vocabulary


def keep_users(dataset: Dataset, keep: Array) -> Dataset:
    """Only these users, anonymous ones included, numbered anew in the same order."""
    preprocessor, events, code = dataset.preprocessor, dataset.events, (keep.cumsum() - 1).astype(np.int32)
    if keep.all():
        return dataset
    dedup, theirs = preprocessor.dedup, keep[events.user]
    if not preprocessor.is_table:
        dedup = dedup.select(theirs)
    elif (owner := dedup.marks.get("user")) is not None:
        dedup = dedup.with_marks(user=code[owner]).select(keep[owner])
    users = replace(preprocessor.users, texts=preprocessor.users.texts.filter(keep[1 : len(preprocessor.users)]))
    events = replace(events[theirs], users=int(keep.sum()), user=code[events.user[theirs]])
    preprocessor = replace(preprocessor, users=users, dedup=dedup)
    return replace(dataset, preprocessor=preprocessor, events=events, user_fields=dataset.user_fields[keep])


def list_as_forgotten(dataset: Dataset, users: Array) -> ForgottenUsers:
    """The dataset's list of forgotten users, with these codes and all that it holds of them added."""
    preprocessor, events, schema = dataset.preprocessor, dataset.events, dataset.preprocessor.schema
    hashes, owner = _user_hashes(dataset), _owners(dataset)
    listed = preprocessor.dedup.forgotten.adding(hashes[users], Basis.NO_EVENTS, np.zeros(len(users), np.int64))
    rows = np.flatnonzero(np.isin(owner, users))
    user, evidence = hashes[owner[rows]], _evidence(dataset, rows)
    if preprocessor.is_table and len(owner) >= ROWS_REMEMBERED:  # their earlier rows are no longer known
        return listed.adding(hashes[users], Basis.NOTHING, np.zeros(len(users), np.int64))
    if preprocessor.is_table:
        return listed.adding(user, row_basis(schema), evidence[row_basis(schema)])
    if schema.clock.calendar:
        return listed.adding(
            hashes[users], Basis.DATE, np.full(len(users), _newest_time(events.time, events.time[rows]))
        )
    if schema.clock.columns:  # each user may have a counter of their own
        is_last = np.diff(owner[rows], append=-1) != 0
        return listed.adding(user[is_last], time_basis(schema), events.time[rows][is_last])
    in_order = evidence.get(Basis.ORDER, np.full(len(rows), -1)) >= 0
    if in_order.any():
        listed = listed.adding(user[in_order], Basis.ORDER, evidence[Basis.ORDER][in_order])
    return listed.adding(user[~in_order], Basis.ITEM, evidence[Basis.ITEM][~in_order])


def drop_old_events(dataset: Dataset, forgotten: ForgottenUsers) -> tuple[Dataset, Array]:
    """The dataset less what `forgotten` covers, and for each user whether they are to stay."""
    hashes, owner, preprocessor = _user_hashes(dataset), _owners(dataset), dataset.preprocessor
    is_listed = forgotten.lists(hashes)
    rows = np.flatnonzero(is_listed[owner])
    stays = np.ones(len(owner), bool)
    stays[rows] = ~forgotten.covers(hashes[owner[rows]], _evidence(dataset, rows))
    keep = ~is_listed | (np.bincount(owner[stays], minlength=len(hashes)) > 0)
    if stays.all():
        return dataset, keep
    events = dataset.events if preprocessor.is_table else dataset.events[stays]
    return replace(
        dataset, preprocessor=replace(preprocessor, dedup=preprocessor.dedup.select(stays)), events=events
    ), keep


def _newest_time(times: Array, own: Array) -> int:
    """The newest of all `times`, less any mistyped far into the future, and no earlier than the user's `own`."""
    early, late = np.quantile(times[times != NO_TIME], [0.01, 0.99], method="lower")
    plausible = times[times <= late + max(late - early, DAY) // 2]
    return int(own.max(initial=plausible.max()))


def _owners(dataset: Dataset) -> Array:
    """The user of each stored event, or of each remembered row of a table."""
    if dataset.preprocessor.is_table:
        return dataset.preprocessor.dedup.marks.get("user", np.zeros(0, np.int32))
    return dataset.events.user


def _user_hashes(dataset: Dataset) -> Array:
    """For each user code; -1 for an anonymous one."""
    hashes = _hashes_by_code(dataset.preprocessor.users)
    return np.pad(hashes, (0, dataset.events.users - len(hashes)), constant_values=-1)


def _hashes_by_code(vocabulary: Vocabulary) -> Array:
    return np.insert(hash_texts(vocabulary.texts), UNKNOWN, -1)


def _evidence(dataset: Dataset, rows: Array) -> Evidence:
    preprocessor, events, marks = dataset.preprocessor, dataset.events, dataset.preprocessor.dedup.marks
    if preprocessor.is_table:
        return {row_basis(preprocessor.schema): marks["row"][rows]} if "row" in marks else {}
    order = marks["order"][rows] if "order" in marks else None
    item = _hashes_by_code(preprocessor.items)[events.item[rows]]
    return gather_evidence(preprocessor.schema, time=events.time[rows], order=order, item=item, row=None)
