"""Every guess made about the training file, kept so that later files are read the same way."""

from dataclasses import dataclass, field, replace

from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields
from nextlike.ingest.data_kind import LOG, TABLE
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.labels.rules import LikeRule
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.unnesting.step import Step
from nextlike.parsing import names
from nextlike.parsing.table import Table


@dataclass(frozen=True)
class Schema:
    roles: Roles
    clock: Clock  # without columns if there is no usable time
    rule: LikeRule | None
    file_order: bool
    encoding: str | None
    guests: list[str]  # user ids that stand for nobody in particular
    has_like: bool = True
    encoders: dict[str, FeatureEncoder] = field(default_factory=dict)  # "context", "details", "item", "user"
    one_rating_a_pair: bool = False  # a user's later rating of an item replaces the earlier one
    revisits_are_targets: bool = True  # in a funnel, viewing an item again is a next item, and no follow-up
    unnesting: tuple[Step, ...] = ()  # made the rows that `roles` describes

    @property
    def tells_by_time(self) -> bool:
        """Whether events have real times, which tell a copy of an event from a repeat of it."""
        return bool(self.clock.columns) and self.roles.kind != TABLE

    @property
    def guesses_overlap(self) -> bool:
        """Whether a later row that equals a stored one may be new, so that `update` guesses from the whole file."""
        return not self.tells_by_time and (self.file_order or self.roles.repeats_rows)

    @property
    def sums_different_lines(self) -> bool:
        """Whether one event may stand for lines that differ in their order or their quantity."""
        roles = self.roles
        can_differ = roles.basket is not None or (roles.strength is not None and self.tells_by_time)
        return can_differ and not roles.repeats_rows

    @property
    def has_ratings(self) -> bool:
        """Whether the label is an opinion, and not the outcome of one impression or visit."""
        if self.rule is None or self.has_event_types or self.roles.repeats_rows:
            return False
        return self.rule.column not in names.OUTCOME

    @property
    def has_event_types(self) -> bool:
        return self.rule is not None and self.rule.form == "events"

    @property
    def has_funnels(self) -> bool:
        # Without a like, a log of purchases and returns is no funnel: a second purchase is a purchase.
        return self.has_event_types and self.has_like and self.roles.kind == LOG

    @property
    def essential_columns(self) -> dict[str, str]:
        """The columns without which a later file's rows would mean something else, and what each one says."""
        roles = self.roles
        purposes = {}
        if self.tells_by_time:
            purposes = dict.fromkeys(self.clock.columns, "where its events belong in the histories")
        if roles.label and (self.has_event_types or roles.kind != LOG):
            purposes[roles.label] = "what each row was"
        if roles.clicked:
            purposes[roles.clicked] = "which rows were clicked"
        return purposes

    def encode(self, group: str, table: Table) -> Fields:
        """Each row's features of one group of `encoders`, or blank ones if there is no such encoder."""
        if group not in self.encoders:
            return Fields.blank(len(table))
        encoder = self.encoders[group]
        return encoder.encode(table, optional=encoder.names if self.roles.kind.optional_features else ())

    def with_fields(self, events: Events, table: Table, rows: Array) -> Events:
        """The events with their context and details, given the row that each came from."""
        context = self.encode("context", table)[rows]
        details = self.encode("details", table)[rows]
        return replace(events, context=context, details=details)
