"""`backtest`: fit on the log's past, then score a period and learn from it, one after the other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nextlike.api.log_policy import LogPolicy
from nextlike.api.option_checks import check_options, refuse_overwriting
from nextlike.api.preparing import reading_options
from nextlike.api.recommender import Recommender
from nextlike.data.events import NO_TIME
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.experiments.backtest_result import Backtest
from nextlike.experiments.fitting import fit
from nextlike.experiments.period_scores import Scoring, score_period
from nextlike.experiments.report import write_backtest_report
from nextlike.experiments.report_path import check_report
from nextlike.ingest.dated_log import DatedLog, Period, read_dated_log
from nextlike.ingest.options import Command
from nextlike.ingest.row_values import find_value_columns, read_row_values
from nextlike.ingest.sent_lists import read_sent_lists
from nextlike.models import get_model_class
from nextlike.models.base import NEXT
from nextlike.options import Options
from nextlike.parsing.findings import format_count, report_rows
from nextlike.runtime.command_line import is_running_command
from nextlike.runtime.notes import collect_notes, without_logging_notes
from nextlike.sources.console import note, say
from nextlike.sources.reading import Source


def run_backtest(data: Source, options: Options, fitting: Options, steering: Options) -> Backtest:
    """Run a backtest.

    Args:
        data: The log.
        options: Those of `backtest` itself.
        fitting: Those of `fit`.
        steering: Those of `recommend` that filter or re-rank.
    """
    model_name = fitting["model"] or LogPolicy.default_model
    _check(data, model_name, options, fitting)
    log = read_dated_log(Command(data, reading_options(fitting), fitting["item_features"], fitting["user_features"]))
    past, *periods = log.cut(options["periods"], options["days"])
    rivals = {name: read_sent_lists(source, log, periods) for name, source in (options["against"] or {}).items()}
    value_columns, row_values = [], None
    if options["value_col"] is not None:
        value_columns = find_value_columns(log.rows.table, log.schema.roles, str(options["value_col"]))
        row_values = read_row_values(log.rows.table, log.schema.roles, value_columns)
    scoring = Scoring(log, model_name, parse_cutoffs(fitting["k"]), steering, rivals, row_values)

    model = _fit_on_past(log, past, fitting)
    was_cut_short = model.inspect()["training"]["cut_short"]
    scores, period_notes = _roll(model, scoring, periods, fitting)
    with collect_notes() as notes:
        undated = np.flatnonzero(log.rows.time == NO_TIME)
        note(each.text for each in report_rows("dropped", log.rows.table, undated, "with no item or time left out"))
        stray = np.flatnonzero(log.rows.time >= periods[-1].end)
        note(each.text for each in report_rows("dropped", log.rows.table, stray, "dated long after the rest left out"))
        note(dict.fromkeys(period_notes))
        if was_cut_short:
            note([f"--minutes cut the training of {model_name} short, so it may do better"])
        note(_describe_rivals(scoring, periods, scores))
        if len(value_columns) > 1 and "*" not in str(options["value_col"]):
            note([f"{value_columns[0]} is taken for a unit price, and multiplied by {value_columns[1]}"])
    notes = [*(each for each in model.evaluation.notes if not each.startswith("--minutes")), *notes]
    result = Backtest(model_name, list(rivals), scoring.cutoffs, periods, scores, " × ".join(value_columns), notes)
    if options["report"] is not None:
        write_backtest_report(options["report"], result, data, log.schema)
    if not fitting["quiet"] and not is_running_command():  # the command prints it on standard output
        say(repr(result))
    return result


def _check(data: Source, model_name: str, options: Options, fitting: Options) -> None:
    """Refuse what can be refused before any data is read."""
    against = options["against"] or {}
    if not isinstance(against, Mapping) or not all(isinstance(name, str) and name for name in against):
        raise NextlikeError("against takes each system's name and its lists, such as {'current': 'sent.csv'}.")
    if model_name in against:
        raise NextlikeError(f"--against {model_name} has the name of the model under test. Give it another.")
    if NEXT not in get_model_class(model_name).tasks:
        raise NextlikeError(f"A backtest judges lists, and {model_name} only predicts likes. Leave out --model.")
    check_options(data, {**fitting, "report": options["report"]})
    check_report(options["report"])
    if options["report"] is not None:
        refuse_overwriting(options["report"], *against.values())


def _fit_on_past(log: DatedLog, past: Period, fitting: Options) -> Recommender:
    if not fitting["quiet"]:
        say(f"Fitting on the rows up to {past.last_day}.")
    # The time column is pinned, so that the model's times are those by which the log was cut.
    given: dict[str, Any] = {"time_col": "+".join(log.schema.roles.time), "sql": None}
    given |= {f"{role}_features": rows.select(past) for role, rows in log.features.items()}
    model: Recommender = fit(log.rows.select(past), **{**fitting, **given})
    if "interrupted" in model.evaluation:  # the figures of a half-trained model would mislead
        raise KeyboardInterrupt
    if not model._parts.preprocessor.calendar:
        raise NextlikeError(
            f"All rows up to {past.last_day} have one time, so nothing can be learned of what comes next. "
            "Lower --periods or --days."
        )
    return model


def _roll(
    model: Recommender, scoring: Scoring, periods: list[Period], fitting: Options
) -> tuple[pd.DataFrame, list[str]]:
    """Return the scores of all periods, and the notes on making their lists."""
    frames, notes = [], []
    with without_logging_notes():  # they would be the same in every period
        for period in periods:
            if not fitting["quiet"]:
                say(f"Scoring {period}.")
            with collect_notes() as period_notes:
                scores = score_period(scoring, model._parts, period)
            notes += period_notes
            if scores is None:
                notes.append(f"{period} is left out: no named user took anything in it")
            else:
                frames.append(scores)
            if period is not periods[-1]:
                _update(model, scoring.log, period, fitting["seed"])
    if not frames:
        raise NextlikeError(
            f"No named user took anything from {periods[0].first_day} to {periods[-1].last_day}, so there is nothing "
            "to judge by. Raise --periods or --days, or check the log's last dates."
        )
    return pd.concat(frames, ignore_index=True), notes


def _update(model: Recommender, log: DatedLog, period: Period, seed: int) -> None:
    rows = log.rows.select(period)
    if rows is None:
        return
    features = {role: each.select(period) for role, each in log.features.items()}
    uses_user_features = "user" in model._parts.preprocessor.schema.encoders
    model.update(rows, features.get("item"), features.get("user") if uses_user_features else None, seed=seed)


def _describe_rivals(scoring: Scoring, periods: list[Period], scores: pd.DataFrame) -> list[str]:
    """Say what keeps another system's figures from being read like the model's."""
    notes = []
    k = max(scoring.cutoffs)
    for name, sent in scoring.rivals.items():
        lengths = scores.loc[scores["method"] == name, "length"]
        missing = int((lengths == 0).sum())
        short = int(lengths.between(1, k - 1).sum())
        if sent.dated_by is None:
            notes.append(
                f"{sent.name} has no time or period, so its lists serve every period. That is fair only if they "
                "were made before the first"
            )
        late = sum(map(sent.count_sent_during, periods))
        if late:
            notes.append(
                f"{name} sent {format_count(late, 'list')} during a period, which can count only for later ones. "
                "To judge a list in a period of your choice, give its number in a column `period`"
            )
        if missing:
            notes.append(
                f"{name} lacks {missing:,} of the {len(lengths):,} lists. They count as misses in its figures, and "
                "are left out of its paired differences"
            )
        if short:
            notes.append(f"{name} has {format_count(short, 'list')} of fewer than {k} items")
    return notes
