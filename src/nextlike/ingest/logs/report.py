"""What became of a log's rows. The accounts of its partitions add up to that of the whole."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import NamedTuple, Self

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing.findings import Finding, counted, rows_in_words
from nextlike.parsing.table import Table

_ANONYMOUS = "anonymous"


class _Fate(NamedTuple):
    topic: str
    what: str
    option: str | None


class _Rows(NamedTuple):
    number: int
    first: int

    def __or__(self, other: "_Rows") -> "_Rows":
        return _Rows(self.number + other.number, min(self.first, other.first))


@dataclass
class IngestReport:
    rows: int = 0
    visits: int = 0  # the anonymous ones
    notes: list[Finding] = field(default_factory=list)  # the like rule's
    fates: dict[_Fate, _Rows | None] = field(default_factory=dict)  # also those of no row, which keeps their order

    def record(self, topic: str, rows: Array, what: str, option: str | None = None) -> None:
        self.fates[_Fate(topic, what, option)] = _Rows(len(rows), int(rows.min())) if len(rows) else None

    def record_anonymous(self, rows: Array, visits: int) -> None:
        self.visits = visits
        self.record(_ANONYMOUS, rows, "with no user", "--user-col")

    def renumbered(self, row: Array) -> Self:
        fates = {fate: rows and rows._replace(first=int(row[rows.first])) for fate, rows in self.fates.items()}
        return replace(self, fates=fates)

    def add(self, other: Self) -> None:
        self.rows, self.visits = self.rows + other.rows, self.visits + other.visits
        for fate, rows in other.fates.items():
            earlier = self.fates.get(fate)
            self.fates[fate] = earlier | rows if earlier and rows else earlier or rows

    @property
    def _dropped(self) -> dict[_Fate, _Rows]:
        return {fate: rows for fate, rows in self.fates.items() if rows and fate.topic == "dropped"}

    def require_rows(self, table: Table) -> None:
        if sum(rows.number for rows in self._dropped.values()) == self.rows:
            reasons = "; ".join(rows_in_words(table, *rows, fate.what) for fate, rows in self._dropped.items())
            raise NextlikeError(
                f"No row of {table.name} is left: {reasons}. Fill those cells, or name other columns with "
                "--user-col and --time-col."
            )

    def findings(self, table: Table, roles: Roles) -> list[Finding]:
        total = f"{counted(self.rows, 'row')} read"
        if dropped := self._dropped.values():
            total += f"; {rows_in_words(table, *reduce(or_, dropped), 'dropped')}"
        findings = [Finding("rows", total), *self.notes]
        for (topic, what, option), rows in self.fates.items():
            if topic == _ANONYMOUS:
                what += f", kept as {self.visits:,} anonymous {'sessions' if roles.session else 'baskets'}"
            if rows:
                findings.append(Finding(topic, rows_in_words(table, *rows, what), option))
        return findings
