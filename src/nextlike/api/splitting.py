"""Choose which events train, validate and test: by `--split`, by default, or by the user's own files."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.api.policies import Policy
from nextlike.api.problem import Problem
from nextlike.api.repeat_policy import measure_repeats
from nextlike.api.split_files import SplitFiles
from nextlike.api.summary import BOTH_FILES, TEST_FILE, VALID_FILE
from nextlike.data import splits
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories, every
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.data.splits import TEST, TRAIN, VALIDATION, Rule
from nextlike.errors import NextlikeError
from nextlike.evaluation.holdout import Holdout
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.parsing.findings import format_count
from nextlike.specs.base import LIKE, NEXT

NO_SPLIT = "none"
SPLIT_FORMS = "Give last:N, time:0.1, time:2024-06-01, midway:0.1 or random:0.2."
UNFAIR_LIKES = "people leave after they buy or click, so likes are tested unfairly there"
NO_VALIDATION = "with nothing to validate on, all epochs run and nothing is calibrated"
MAX_LAST_BASKETS = 2**31 - 1


class Split(NamedTuple):
    """How the events are divided."""

    label: str  # such as "time:0.1"
    part: Array  # TRAIN, VALIDATION or TEST for each event
    description: str  # what `fit` prints


def split_by_rule(
    problem: Problem, preprocessor: Preprocessor, tasks: frozenset[str], spec: str | None, *, small: bool = False
) -> Split:
    """Split by the option `--split`, or with no `spec` by the default rule.

    A split that leaves nothing to train or test on is refused if the user chose it. Otherwise all events train.
    With `small`, the default rule holds out few events.
    """
    rule = _choose_rule(problem, preprocessor, spec)
    if small and spec is None and not problem.outcomes:  # purchases are too rare to calibrate on few events
        rule = splits.shrink_rule(rule, problem.sizes.events)
    label = spec or _label_of(rule)
    part = splits.split(problem.histories.events, rule)
    missing = _find_missing(problem.histories, part, tasks, held=TEST)
    if missing is None:
        return Split(label, part, _describe_rule_split(problem, rule, part, label))
    if spec is not None:
        raise NextlikeError(f"--split {label} leaves {missing}. Choose another cut, or leave the option out.")
    return Split(NO_SPLIT, np.full_like(part, TRAIN), f"none, since {label} would leave {missing}: all events train")


def split_by_files(problem: Problem, preprocessor: Preprocessor, tasks: frozenset[str], files: SplitFiles) -> Split:
    """Split as `--valid` and `--test` say. A test file's events are not among the problem's, so none has TEST."""
    if files.test is not None:
        _require_testable(files.test, tasks)
    if files.validates is None:
        label = TEST_FILE
        part, source = _hold_out_validation(problem, preprocessor, tasks)
    else:
        label = VALID_FILE if files.test is None else BOTH_FILES
        part = np.where(files.validates, VALIDATION, TRAIN).astype(np.int8)
        source = "from --valid"
        missing = _find_missing(problem.histories, part, tasks, held=VALIDATION)
        if missing is not None:
            raise NextlikeError(
                f"--valid leaves {missing}. Give it labelled rows or later events of the training users, "
                "or leave the option out."
            )
    train, validate, _ = splits.part_sizes(part)
    test = "no test" if files.test is None else f"{files.test_events:,} test (from --test, never stored)"
    return Split(label, part, f"{label}: {train:,} train, {validate:,} validate ({source}), {test}")


def _hold_out_validation(problem: Problem, preprocessor: Preprocessor, tasks: frozenset[str]) -> tuple[Array, str]:
    """Validate on the events that the default split would test. Returns the parts, and their source in words."""
    rule = _choose_rule(problem, preprocessor, spec=None)
    would_test = splits.split(problem.histories.events, rule) == TEST
    part = np.where(would_test, VALIDATION, TRAIN).astype(np.int8)
    if _find_missing(problem.histories, part, tasks, held=VALIDATION) is not None:
        return np.full_like(part, TRAIN), NO_VALIDATION
    return part, f"{_label_of(rule)} of the training data"


def _require_testable(test: Holdout, tasks: frozenset[str]) -> None:
    tests_likes = LIKE in tasks and len(test.labelled) > 0
    tests_lists = NEXT in tasks and len(test.listed) > 0
    if not (tests_likes or tests_lists):
        raise NextlikeError("--test has no labelled row or taken item to judge by. Give it the training columns.")


def _choose_rule(problem: Problem, preprocessor: Preprocessor, spec: str | None) -> Rule:
    as_rows = problem.policy.splits_rows
    if spec is None:
        rule = splits.default_rule(
            problem.histories,
            ordered=preprocessor.ordered,
            calendar=preprocessor.calendar,
            table=as_rows,
            outcomes=problem.outcomes,
        )
    else:
        rule = _parse_rule(spec, preprocessor, problem.policy)
    whole_pairs = rule.kind == "random" and not as_rows and _pairs_leak(problem, preprocessor)
    return replace(rule, table=as_rows, whole_pairs=whole_pairs)


def _label_of(rule: Rule) -> str:
    return f"{rule.kind}:{rule.amount:g}"


def _pairs_leak(problem: Problem, preprocessor: Preprocessor) -> bool:
    """Whether a user's item on both sides of a split would give its label away, or be tested while masked as seen."""
    if preprocessor.has_like:
        return True
    return measure_repeats(EventView(problem.histories), preprocessor) < REPEAT_THRESHOLD


def _find_missing(histories: Histories, part: Array, tasks: frozenset[str], held: int) -> str | None:
    """Say what the split lacks for training, or for scoring the `held` part. None means that it is usable."""
    training = EventView(histories, part == TRAIN)
    held_out = EventView(histories, part == held)
    purpose = "test" if held == TEST else "validate"
    if not held_out.any(every):
        return f"no events to {purpose} on"
    if not training.any(every):
        return "no events to train on"
    if LIKE in tasks and not training.any(lambda block: block.labelled):
        return "no likes to train on"
    if NEXT in tasks and not splits.has_steps(training):
        # Where nobody has a second basket, the first ones are all there is to learn from.
        all_steps_held_out = splits.has_steps(EventView(histories))
        if all_steps_held_out or not training.any(lambda block: block.taken):
            return "no next item to train on"
    if LIKE in tasks and held_out.any(lambda block: block.labelled):
        return None
    if NEXT in tasks and splits.returning_users(histories, part, held):
        return None
    return f"no like and no returning user to {purpose} on"


def _parse_rule(spec: str, preprocessor: Preprocessor, policy: Policy) -> Rule:
    kind, _, amount = spec.partition(":")
    kind = kind.strip().lower()
    amount = amount.strip()
    if kind in ("last", "time", "midway") and not preprocessor.ordered:
        raise NextlikeError(f"--split {spec} needs times, and the data has none. Use random:0.2, or --file-order.")
    policy.check_split(spec, kind)
    if kind == "last" and amount.isdecimal() and 1 <= int(amount) <= MAX_LAST_BASKETS:
        return Rule("last", int(amount))
    if kind == "random" and _is_share(amount):
        return Rule("random", float(amount))
    if kind == "midway" and _is_share(amount):
        return Rule("midway", float(amount))
    if kind == "time" and _is_share(amount):
        return Rule("time", float(amount))
    if kind == "time" and amount:
        with suppress(NextlikeError):  # its advice is about the log's own times
            return Rule("time", 0, instant=preprocessor.instant(amount))
    raise NextlikeError(f"Cannot read --split {spec}. {SPLIT_FORMS}")


def _is_share(text: str) -> bool:
    """Whether the text is a decimal between 0 and 1, such as 0.2 or .2."""
    return text.startswith(("0.", ".")) and text.replace(".", "", 1).isdecimal() and float(text) > 0


def _describe_rule_split(problem: Problem, rule: Rule, part: Array, label: str) -> str:
    histories = problem.histories
    test_users = int(np.count_nonzero(EventView(histories, part == TEST).users_with()))
    baskets = "basket" if rule.amount == 1 else f"{rule.amount:.0f} baskets"
    how = {
        "last": f"the last {baskets} of each of {format_count(test_users, 'user')}, not one cut in time",
        "time": "one cut in time",
        "midway": f"what follows a random point in the history of each of {format_count(test_users, 'user')}",
        "random": "held out at random",
    }[rule.kind]
    train, validate, test = splits.part_sizes(part)
    clauses = [f"{label}, {how}: {train:,} train, {validate:,} validate, {test:,} test"]

    max_users = problem.policy.limit_test_users(histories, problem.sizes.items)
    if test_users > max_users:
        returning = splits.returning_users(histories, part, TEST)
        if returning > max_users:
            clauses.append(f"a fixed sample of {max_users:,} of the {returning:,} returning users is judged")
    if not validate:
        clauses.append(NO_VALIDATION)
    if problem.outcomes and rule.kind == "last":
        clauses.append(UNFAIR_LIKES)
    return "; ".join(clauses)
