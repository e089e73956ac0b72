"""Describe what the like rule makes of the data."""

from collections.abc import Callable

import numpy as np

from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.ingest.labels.rules import RatingRule, WordRule
from nextlike.ingest.schema import Schema
from nextlike.parsing.findings import Finding, format_count, format_list

_SUSPICIOUS_ZERO_SHARE = 0.25


def has_both_labels(events: Events) -> bool:
    """Whether some events are likes and some are not."""
    return all(any((block.label == label).any() for _, block in events.blocks()) for label in (0, 1))


def describe_likes(schema: Schema, events: Events) -> list[Finding]:
    """The findings about labels."""
    roles, rule = schema.roles, schema.rule
    if roles.label is None:
        return [Finding("like", "none, since no column holds ratings or event types: next item only", "--label-col")]
    if rule is None or not has_both_labels(events):
        return [Finding("like", f"none, since {explain_missing_likes(schema, events)}: next item only", "--like")]

    noun = "funnel" if rule.form == "events" else roles.kind.unit
    likes = _count(events, lambda block: block.label == 1)
    labelled = _count(events, lambda block: block.labelled)
    share = f"{likes:,} of {format_count(labelled, noun)} ({likes / labelled:.0%})"
    findings = [Finding("like", f"{state_rule(schema)}: {share}", "--like")]
    if isinstance(rule, WordRule) and rule.form == "events":
        findings.append(_describe_funnels(rule, schema))
    else:
        findings += _describe_unrated(events, noun)
    if isinstance(rule, RatingRule):
        findings += _warn_about_zeros(rule, events)
    return findings


def explain_missing_likes(schema: Schema, events: Events) -> str:
    """Why the label column does not give both likes and others."""
    rule = schema.rule
    column = schema.roles.shown(schema.roles.label or "")
    if rule is None:
        return f"{column} is empty"
    if len(rule.values if isinstance(rule, WordRule) else rule.steps) == 1:
        return f"{column} has only one value"
    has_likes = _count(events, lambda block: block.label == 1) > 0
    return f"{'every row' if has_likes else 'no row'} meets the rule ({state_rule(schema)})"


def describe_impressions(events: Events) -> list[Finding]:
    shown = _count(events, lambda block: block.kind == Kind.SHOWN.value)
    return (
        [Finding("impressions", f"{format_count(shown, 'row')} shown and not clicked: like labels only")]
        if shown
        else []
    )


def state_rule(schema: Schema) -> str:
    """What a like is, as in "rating >=3.5" or "churn is yes"."""
    column = schema.roles.shown(schema.roles.label or "")
    return f"{column} is {schema.rule}" if isinstance(schema.rule, WordRule) else f"{column} {schema.rule}"


def _describe_funnels(rule: WordRule, schema: Schema) -> Finding:
    without_column = "30 minutes without an event ends a session" if schema.clock.calendar else "user"
    text = (
        f"{format_list(rule.values)}; one label for each item in a session ({schema.roles.session or without_column})"
    )
    return Finding("funnel", text, "--label-col")


def _describe_unrated(events: Events, noun: str) -> list[Finding]:
    unrated = _count(events, lambda block: ~block.labelled & (block.kind < Kind.RETURNED.value))
    return [Finding("unrated", f"{format_count(unrated, noun)} with no label", "--unrated")] if unrated else []


def _warn_about_zeros(rule: RatingRule, events: Events) -> list[Finding]:
    if rule.steps[0] > 0 or rule.steps[-1] <= 3:
        return []
    share = _count(events, lambda block: block.grade == 0) / len(events)
    if share <= _SUSPICIOUS_ZERO_SHARE:
        return []
    return [Finding("unrated", f"{share:.0%} of the ratings are 0, taken as a real rating", "--unrated")]


def _count(events: Events, mask_of: Callable[[Events], Array]) -> int:
    """A block at a time, so that a large log needs no mask of its full length."""
    return sum(int(np.count_nonzero(mask_of(block))) for _, block in events.blocks())
