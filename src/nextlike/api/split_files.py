"""The user's own split: the files of `--valid` and `--test`, read by the guesses made on the training data.

Validation events join the dataset, so the model is refitted on them and stores them. Test events never do.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.api.policies import get_policy
from nextlike.api.problem import Problem
from nextlike.api.repeat_policy import measure_repeats
from nextlike.api.unseen_events import make_holdout, read_unseen
from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.errors import NextlikeError
from nextlike.evaluation.holdout import Holdout
from nextlike.ingest.additions import add_events
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.parsing.findings import Finding, format_count
from nextlike.sources.reading import Source


class SplitFiles(NamedTuple):
    """What the files hold. A file that was not given is None."""

    validates: Array | None  # for each event of the dataset, whether it came from the validation file
    test: Holdout | None
    test_events: int  # in the file; the holdout may have only a sample of them


def check_split_options(split: str | None, valid: Source | None, test: Source | None) -> None:
    """Refuse a rule together with files."""
    if split is not None and (valid is not None or test is not None):
        raise NextlikeError("--valid and --test take the place of --split. Give either the files or the rule.")


def read_split_files(dataset: Dataset, valid: Source | None, test: Source | None) -> tuple[Dataset, SplitFiles | None]:
    """Return the dataset with the validation events added, and the split that the files make, if any is given."""
    if valid is None and test is None:
        return dataset, None
    validates = None
    if valid is not None:
        dataset, validates = _add_validation_events(dataset, valid)
    if test is None:
        return dataset, SplitFiles(validates, test=None, test_events=0)

    preprocessor = dataset.preprocessor
    histories = Problem.of(dataset, np.arange(len(preprocessor.users), dtype=np.int32)).histories
    repeats = measure_repeats(EventView(histories), preprocessor) >= REPEAT_THRESHOLD
    test_events, _ = read_unseen(test, dataset, repeats=repeats)
    findings = _describe_new_ids("test", test_events, preprocessor, named_users=test_events.users)
    dataset = replace(dataset, findings=dataset.findings + findings)
    return dataset, SplitFiles(validates, make_holdout(test_events, preprocessor, histories), len(test_events))


def _add_validation_events(training: Dataset, valid: Source) -> tuple[Dataset, Array]:
    """Join the file to the training data as `update` would. Also returns which of the events it brought."""
    addition = add_events(training, valid)
    joined = addition.dataset
    if not addition.new.any():
        raise NextlikeError("--valid is empty, or has no events but those of the training data. Give it other events.")

    findings = [replace(finding, topic="valid") for finding in joined.findings if finding.topic != "rows"]
    if addition.known:
        text = f"{format_count(addition.known, 'event')} that the training data has too will train, and not validate"
        findings.append(Finding("valid", text))
    named_users = len(joined.preprocessor.users)
    findings += _describe_new_ids("valid", joined.events[addition.new], training.preprocessor, named_users)
    joined = replace(joined, findings=training.findings + findings)
    return get_policy(training.preprocessor).join_validation(training, joined, addition.new)


def _describe_new_ids(topic: str, events: Events, known: Preprocessor, named_users: int) -> list[Finding]:
    """Count the users and items of held-out events that the model has never met."""
    is_new_user = (events.user >= len(known.users)) & (events.user < named_users)
    is_new_item = events.item >= len(known.items)
    counts = {
        "new user": np.unique(events.user[is_new_user]).size,
        "new item": np.unique(events.item[is_new_item]).size,
    }
    if not any(counts.values()):
        return []
    new_ids = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    affected = np.count_nonzero(is_new_user | is_new_item)
    return [Finding(topic, f"{new_ids}, in {affected:,} of its {format_count(len(events), 'event')}")]
