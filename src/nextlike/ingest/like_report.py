"""What the like rule makes of the data, in words."""

from collections.abc import Callable

import numpy as np

from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.rules import RatingRule, WordRule
from nextlike.ingest.schema import Schema
from nextlike.parsing.findings import Finding, counted, listed
from nextlike.parsing.table import Table


def has_both_labels(events: Events) -> bool:
    return all(any((block.label == label).any() for _, block in events.blocks()) for label in (0, 1))


def _count(events: Events, which: Callable[[Events], Array]) -> int:
    return sum(int(np.count_nonzero(which(block))) for _, block in events.blocks())


def describe_likes(table: Table, schema: Schema, events: Events) -> list[Finding]:
    """Raises for a table whose label leaves nothing to learn."""
    roles, rule = schema.roles, schema.rule
    if roles.label is None:
        return [Finding("like", "none, since no column holds ratings or event types: next item only", "--label-col")]
    column = roles.shown(roles.label)
    yes, labelled = _count(events, lambda each: each.label == 1), _count(events, lambda each: each.label >= 0)
    stated = f"{column} is {rule}" if isinstance(rule, WordRule) else f"{column} {rule}"
    if rule is None or not has_both_labels(events):
        reason = f"{'every row' if yes else 'no row'} meets the rule ({stated})"
        if rule is None or len(rule.values if isinstance(rule, WordRule) else rule.steps) == 1:
            reason = f"{column} has only one value" if rule else f"{column} is empty"
        if roles.is_table:
            raise NextlikeError(
                f"In {table.name}, {reason}, so there is nothing to learn. "
                "Give rows of both kinds, or another --label-col or --like."
            )
        return [Finding("like", f"none, since {reason}: next item only", "--like")]
    noun = "row" if roles.is_table else "funnel" if rule.form == "events" else "event"
    findings = [Finding("like", f"{stated}: {yes:,} of {counted(labelled, noun)} ({yes / labelled:.0%})", "--like")]
    if isinstance(rule, WordRule) and rule.form == "events":
        session = roles.session or ("30 minutes without an event ends a session" if schema.clock.calendar else "user")
        text = f"{listed(rule.values)}; one label for each item in a session ({session})"
        findings.append(Finding("funnel", text, "--label-col"))
    elif unrated := _count(events, lambda each: (each.label < 0) & (each.kind < Kind.RETURNED.value)):
        findings.append(Finding("unrated", f"{counted(unrated, noun)} with no label", "--unrated"))
    may_have_zeros = isinstance(rule, RatingRule) and rule.steps[0] <= 0 and rule.steps[-1] > 3
    if may_have_zeros and (zeros := _count(events, lambda each: each.grade == 0) / len(events)) > 0.25:
        findings.append(Finding("unrated", f"{zeros:.0%} of the ratings are 0, taken as a real rating", "--unrated"))
    if not roles.keeps_every_row and (shown := _count(events, lambda each: each.kind == Kind.SHOWN.value)):
        findings.append(Finding("impressions", f"{counted(shown, 'row')} shown and not clicked: like labels only"))
    return findings
