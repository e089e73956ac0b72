"""What became of a log's rows: how many were dropped or merged, and why. The reports of its batches add up."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing.findings import Finding, describe_rows, format_count
from nextlike.parsing.table import Table

_ANONYMOUS = "anonymous"


class _Outcome(NamedTuple):
    topic: str
    reason: str
    option: str | None


class _RowCount(NamedTuple):
    rows: int
    first_row: int


@dataclass
class IngestReport:
    rows: int = 0
    anonymous_visits: int = 0
    has_expected_drops: bool = False  # then a later file with no row left is no mistake
    notes: list[Finding] = field(default_factory=list)  # from the like rule
    # An outcome that no row had is listed too, as None, so that the order is the same in every batch.
    outcomes: dict[_Outcome, _RowCount | None] = field(default_factory=dict)

    def record(self, topic: str, rows: Array, reason: str, option: str | None = None) -> None:
        count = _RowCount(len(rows), int(rows.min())) if len(rows) else None
        self.outcomes[_Outcome(topic, reason, option)] = count

    def record_anonymous(self, rows: Array, visits: int) -> None:
        self.anonymous_visits = visits
        self.record(_ANONYMOUS, rows, "with no user", "--user-col")

    def renumber(self, row_numbers: Array) -> Self:
        """A batch's report, with its rows numbered as in the whole log."""
        outcomes = {
            outcome: count and _RowCount(count.rows, int(row_numbers[count.first_row]))
            for outcome, count in self.outcomes.items()
        }
        return replace(self, outcomes=outcomes)

    def add(self, other: Self) -> None:
        self.rows += other.rows
        self.anonymous_visits += other.anonymous_visits
        for outcome, count in other.outcomes.items():
            counts = [each for each in (self.outcomes.get(outcome), count) if each]
            self.outcomes[outcome] = _sum_counts(counts) if counts else None

    def require_rows(self, table: Table) -> None:
        """Refuse a file of which every row was dropped."""
        if sum(count.rows for count in self._dropped.values()) < self.rows:
            return
        reasons = "; ".join(_describe(table, count, outcome.reason) for outcome, count in self._dropped.items())
        raise NextlikeError(
            f"No row of {table.name} is left: {reasons}. Fill those cells, or name other columns with "
            "--user-col and --time-col."
        )

    def findings(self, table: Table, roles: Roles) -> list[Finding]:
        summary = f"{format_count(self.rows, 'row')} read"
        if self._dropped:
            summary += f"; {_describe(table, _sum_counts(self._dropped.values()), 'dropped')}"
        findings = [Finding("rows", summary), *self.notes]
        for (topic, reason, option), count in self.outcomes.items():
            if count is None:
                continue
            if topic == _ANONYMOUS:
                reason += f", kept as {self.anonymous_visits:,} anonymous {'sessions' if roles.session else 'baskets'}"
            findings.append(Finding(topic, _describe(table, count, reason), option))
        return findings

    @property
    def _dropped(self) -> dict[_Outcome, _RowCount]:
        return {outcome: count for outcome, count in self.outcomes.items() if count and outcome.topic == "dropped"}


def _sum_counts(counts: Collection[_RowCount]) -> _RowCount:
    return _RowCount(sum(count.rows for count in counts), min(count.first_row for count in counts))


def _describe(table: Table, count: _RowCount, reason: str) -> str:
    return describe_rows(table, count.rows, count.first_row, reason)
