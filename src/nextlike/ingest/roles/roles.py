"""The role of each column of the training file."""

from dataclasses import dataclass, field

from nextlike.ingest.data_kind import LOG, DataKind
from nextlike.parsing.findings import Finding, format_list

# Each role that one column fills, and the option that names the column.
OPTIONS = {
    "user": "--user-col",
    "item": "--item-col",
    "label": "--label-col",
    "basket": "--basket-col",
    "strength": "--strength-col",
    "session": "--ignore",
    "line": "--ignore",
    "clicked": "--ignore",
    "title": "--ignore",
}


@dataclass
class Roles:
    columns: list[str]  # all of the training file's, in order
    has_header: bool
    user: str | None = None
    item: str | None = None
    label: str | None = None
    basket: str | None = None
    strength: str | None = None
    session: str | None = None
    clicked: str | None = None  # a no here means shown and not taken
    title: str | None = None
    line: str | None = None  # the number or id of a line in its order
    status: list[str] = field(default_factory=list)  # may say that an order was cancelled or refunded
    time: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    item_columns: list[str] = field(default_factory=list)  # describe the item, so they are item features
    shared_item_columns: list[str] = field(default_factory=list)  # those of them that `--item-features` has too
    personal: list[str] = field(default_factory=list)  # left out, since the model would store their values
    ignored: list[str] = field(default_factory=list)
    kind: DataKind = LOG

    @property
    def free(self) -> list[str]:
        """The columns that have no role yet."""
        taken = {getattr(self, role) for role in OPTIONS}
        taken.update(self.status, self.time, self.context, self.details, self.item_columns, self.personal, self.ignored)
        return [name for name in self.columns if name not in taken]

    @property
    def repeats_rows(self) -> bool:
        """Whether, with no time to tell by, a row like an earlier one is another impression and not a copy."""
        return self.kind != LOG or self.clicked is not None

    def shown(self, *columns: str) -> str:
        """The columns' names for a message."""
        return format_list(columns if self.has_header else [f"column {name}" for name in columns], 40)

    def findings(self) -> list[Finding]:
        found = []
        reported = set()  # the session column may be the user column as well
        for role, option in OPTIONS.items():
            name = getattr(self, role)
            if name and name not in reported:
                found.append(Finding(role, self.shown(name), option))
                reported.add(name)
        if self.status:
            found.append(Finding("status", self.shown(*self.status), "--ignore"))
        if self.personal:
            text = f"{self.shown(*self.personal)}: about a person, so not used or stored"
            found.append(Finding("personal", text, "--user-features, --context"))
        unused = self.free + self.ignored
        if unused:
            found.append(Finding("unused", self.shown(*unused), self.kind.unused_column_option))
        return found
