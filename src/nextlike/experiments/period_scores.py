"""Score one period of a backtest: every method's list for each user who came, against what that user took."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nextlike.api.controls import make_request
from nextlike.api.isolation import isolate
from nextlike.api.later_events import fit_signals_for_baselines
from nextlike.api.parts import Parts
from nextlike.api.unseen_events import make_holdout
from nextlike.data.fields import Array
from nextlike.evaluation import metrics
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.evaluation.evaluate import predict_baseline_lists
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.predictions import MarkedLists, predict_model_lists
from nextlike.ingest.dated_log import DatedLog, Period
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.row_values import sum_pair_values
from nextlike.ingest.sent_lists import SentLists
from nextlike.options import Options


class Scoring(NamedTuple):
    """What is the same for every period."""

    log: DatedLog
    model: str
    cutoffs: Cutoffs
    steering: Options  # the options of `recommend` that filter or re-rank
    rivals: dict[str, SentLists]
    row_values: Array | None  # for each row of the log


@isolate
def score_period(scoring: Scoring, parts: Parts, period: Period) -> pd.DataFrame | None:
    """Return a row for each method and user: `method`, `period`, `user`, the list's `length`, and the metrics.

    Args:
        scoring: The log and the options.
        parts: The model, which knows only what came before the period.
        period: The period to score. If no named user took anything in it, the result is None.
    """
    rows = scoring.log.rows.select(period)
    if rows is None:
        return None
    parsed = parts.preprocessor.read_events(rows)
    events = parsed.events[parsed.events.user < len(parsed.users)]
    if not events.taken.any():
        return None
    holdout = make_holdout(replace(events, users=len(parsed.users)), parts.preprocessor, parts.histories)
    if not len(holdout.listed):  # they took only charges
        return None
    assert holdout.source_users is not None
    users = holdout.source_users[holdout.listed_users]  # as codes of `parsed`
    log_users = scoring.log.users.codes(parsed.users.ids(users))

    lists = _make_own_lists(scoring, parts, holdout, parsed, users)
    for name, sent in scoring.rivals.items():
        lists[name] = _mark_sent_lists(sent.select(period), scoring.log, holdout, parsed, log_users)
    values = None
    if scoring.row_values is not None:
        values = sum_pair_values(parsed, scoring.row_values[scoring.log.rows.find(period)])[users]
    frames = [
        _measure(marked, holdout, values, scoring.cutoffs).assign(method=name, period=period.number, user=log_users)
        for name, marked in lists.items()
    ]
    return pd.concat(frames, ignore_index=True)


def _make_own_lists(
    scoring: Scoring, parts: Parts, holdout: Holdout, parsed: ParsedBatch, users: Array
) -> dict[str, MarkedLists]:
    """The model's lists and the baselines', by name."""
    preprocessor, _, ranker = parts
    k = max(scoring.cutoffs)
    request = make_request(preprocessor, ranker.model, scoring.steering, k=k, names=parsed.users, users=users)
    lists = {scoring.model: predict_model_lists(ranker, holdout, request)}
    signals = fit_signals_for_baselines(parts)
    baselines = predict_baseline_lists(holdout, ranker.model.sizes, ranker.statistics.goods_counts, signals, request)
    for name, marked in baselines:
        if name != scoring.model:
            lists[f"{name} (baseline)" if name in scoring.rivals else name] = marked
    return lists


def _mark_sent_lists(
    sent: pd.DataFrame, log: DatedLog, holdout: Holdout, parsed: ParsedBatch, log_users: Array
) -> MarkedLists:
    sent = sent.assign(row=pd.Index(log_users).get_indexer(pd.Index(sent["user"])))
    sent = sent[sent["row"] >= 0].sort_values(["row", "rank"])
    row = sent["row"].to_numpy()
    item_of_log_item = np.append(0, parsed.items.codes(log.items.texts))
    item = item_of_log_item[sent["item"].to_numpy()]
    return MarkedLists(row, sent["rank"].to_numpy(), item, _look_up(holdout.wanted, row, item) > 0)


def _measure(lists: MarkedLists, holdout: Holdout, values: sparse.csr_array | None, cutoffs: Cutoffs) -> pd.DataFrame:
    users = len(holdout.listed)
    columns = {"length": np.bincount(lists.user, minlength=users)}
    for k in cutoffs:
        top = lists.cut(k)
        at_k = metrics.per_user(top.user, top.rank, top.hit, holdout.wanted_counts, k)
        columns |= {name: column.astype(float) for name, column in at_k.items()}
        if values is not None:
            worth = _look_up(values, top.user, top.item) * top.hit
            columns[f"value@{k}"] = np.bincount(top.user, worth, users).astype(float)
    return pd.DataFrame(columns)


def _look_up(matrix: sparse.csr_array, row: Array, column: Array) -> Array:
    """These cells, with 0 for a column beyond the matrix."""
    cells = np.zeros(len(row))
    is_inside = column < matrix.shape[1]
    if is_inside.any():  # SciPy answers an empty index with a matrix
        cells[is_inside] = matrix[row[is_inside], column[is_inside]]
    return cells
