"""Take users or events out of a model's data, and remember whom to keep out."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import DAY, NO_TIME, UNKNOWN
from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import Basis, Evidence, ForgottenUsers, gather_evidence, row_basis
from nextlike.ingest.hashing import hash_texts
from nextlike.ingest.logs.dedup import ROWS_REMEMBERED
from nextlike.ingest.vocabulary import Vocabulary


def keep_users(dataset: Dataset, keep: Array) -> Dataset:
    """Keep the users of a mask over all codes, anonymous ones included, and number them anew in the same order."""
    if keep.all():
        return dataset
    preprocessor, events = dataset.preprocessor, dataset.events
    new_code = (keep.cumsum() - 1).astype(np.int32)
    event_stays = keep[events.user]
    dedup = preprocessor.dedup
    if not preprocessor.is_table:
        dedup = dedup.select(event_stays)
    elif "user" in dedup.marks:
        owner = dedup.marks["user"]
        dedup = dedup.with_marks(user=new_code[owner]).select(keep[owner])
    ids = preprocessor.users.texts.filter(keep[1 : len(preprocessor.users)])
    return replace(
        dataset,
        preprocessor=replace(preprocessor, users=replace(preprocessor.users, texts=ids), dedup=dedup),
        events=replace(events[event_stays], users=int(keep.sum()), user=new_code[events.user[event_stays]]),
        user_fields=dataset.user_fields[keep],
    )


def list_as_forgotten(dataset: Dataset, users: Array) -> ForgottenUsers:
    """The dataset's forgotten users with these codes added, each with what marks their stored events as old."""
    preprocessor, events, schema = dataset.preprocessor, dataset.events, dataset.preprocessor.schema
    hashes = _hash_users(dataset)
    owner = _find_owners(dataset)
    no_values = np.zeros(len(users), np.int64)
    forgotten = preprocessor.dedup.forgotten.with_entries(hashes[users], Basis.NO_EVENTS, no_values)
    rows = np.flatnonzero(np.isin(owner, users))
    row_user = hashes[owner[rows]]
    evidence = _gather_stored_evidence(dataset, rows)

    if preprocessor.is_table and len(owner) >= ROWS_REMEMBERED:  # their earlier rows are no longer known
        return forgotten.with_entries(hashes[users], Basis.NOTHING, no_values)
    if preprocessor.is_table:
        return forgotten.with_entries(row_user, row_basis(schema), evidence[row_basis(schema)])
    if schema.clock.calendar:
        newest = _find_newest_time(events.time, own=events.time[rows])
        return forgotten.with_entries(hashes[users], Basis.DATE, np.full(len(users), newest))
    if schema.clock.columns:  # each user may have a counter of their own
        is_last = np.diff(owner[rows], append=-1) != 0
        return forgotten.with_entries(row_user[is_last], Basis.COUNTER, events.time[rows][is_last])
    has_order = evidence.get(Basis.ORDER, np.full(len(rows), -1)) >= 0
    if has_order.any():
        forgotten = forgotten.with_entries(row_user[has_order], Basis.ORDER, evidence[Basis.ORDER][has_order])
    return forgotten.with_entries(row_user[~has_order], Basis.ITEM, evidence[Basis.ITEM][~has_order])


def drop_old_events(dataset: Dataset, forgotten: ForgottenUsers) -> tuple[Dataset, Array]:
    """Drop what `forgotten` covers. Also returns a mask for `keep_users`, without the users who have nothing left."""
    preprocessor = dataset.preprocessor
    hashes = _hash_users(dataset)
    owner = _find_owners(dataset)
    is_forgotten = forgotten.includes(hashes)
    rows = np.flatnonzero(is_forgotten[owner])
    stays = np.ones(len(owner), bool)
    stays[rows] = ~forgotten.covers(hashes[owner[rows]], _gather_stored_evidence(dataset, rows))
    has_events = np.bincount(owner[stays], minlength=len(hashes)) > 0
    if not stays.all():
        dataset = replace(
            dataset,
            preprocessor=replace(preprocessor, dedup=preprocessor.dedup.select(stays)),
            events=dataset.events if preprocessor.is_table else dataset.events[stays],
        )
    return dataset, ~is_forgotten | has_events


def _find_newest_time(times: Array, own: Array) -> int:
    """The newest of all `times`, less any mistyped far into the future, and no earlier than the users' `own`."""
    early, late = np.quantile(times[times != NO_TIME], [0.01, 0.99], method="lower")
    plausible = times[times <= late + max(late - early, DAY) // 2]
    return int(own.max(initial=plausible.max()))


def _find_owners(dataset: Dataset) -> Array:
    """The user of each stored event, or of each remembered row of a table."""
    if dataset.preprocessor.is_table:
        return dataset.preprocessor.dedup.marks.get("user", np.zeros(0, np.int32))
    return dataset.events.user


def _hash_users(dataset: Dataset) -> Array:
    """A hash for each user code; -1 for an anonymous one."""
    hashes = _hash_by_code(dataset.preprocessor.users)
    return np.pad(hashes, (0, dataset.events.users - len(hashes)), constant_values=-1)


def _hash_by_code(vocabulary: Vocabulary) -> Array:
    return np.insert(hash_texts(vocabulary.texts), UNKNOWN, -1)


def _gather_stored_evidence(dataset: Dataset, rows: Array) -> Evidence:
    preprocessor, events, marks = dataset.preprocessor, dataset.events, dataset.preprocessor.dedup.marks
    if preprocessor.is_table:
        return {row_basis(preprocessor.schema): marks["row"][rows]} if "row" in marks else {}
    order = marks["order"][rows] if "order" in marks else None
    item = _hash_by_code(preprocessor.items)[events.item[rows]]
    return gather_evidence(preprocessor.schema, time=events.time[rows], order=order, item=item, row=None)
