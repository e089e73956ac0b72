"""How a model of a log is fitted, tested and updated. It stores its events, as its users' histories."""

from dataclasses import dataclass

import numpy as np

from nextlike.api.query_users import named_events
from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories, every
from nextlike.data.statistics import Statistics
from nextlike.evaluation.holdout import most_tested
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.additions import Addition
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.labels.rules import RatingRule
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.overlap import find_known_events
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.parsing.findings import Finding, format_count
from nextlike.sources.console import note
from nextlike.specs.base import ModelSpec

FINE_TUNING_RATE_SHARE = 0.3


@dataclass(frozen=True)
class LogPolicy:
    """`TablePolicy` has the same members, in the same order."""

    splits_rows: bool = False  # whether a split treats events as separate rows, and keeps a row's copies together

    default_model = "fatrec"
    compared_models = ("fatrec", "sasrec", "gru4rec", "din", "ease", "counter", "popular")
    tests_rows = False  # whether a test samples rows, and not users
    optional_context = True  # whether training sometimes hides the context, since a request may lack it
    left_after_forgetting = "the ids of items that only they took"

    # Refusals. A log suits every model, split and call.

    def check_model(self, name: str, model_class: type[ModelSpec]) -> None:
        """Refuse a model that cannot learn from this data."""

    def check_split(self, spec: str, rule: str) -> None:
        """Refuse a `--split` whose rule, such as "last", does not suit this data."""

    def require_log(self, action: str) -> None:
        """Refuse a call that needs users' histories or a catalogue."""

    # Fitting and testing

    def likes_are_outcomes(self, preprocessor: Preprocessor) -> bool:
        """Whether a like is something that happened, such as a purchase or a click, and not a rating on a scale."""
        if not preprocessor.has_like:
            return False
        rule = preprocessor.schema.rule
        is_scale = isinstance(rule, RatingRule) and len(rule.steps) > 2
        return not is_scale or preprocessor.schema.roles.clicked is not None

    def count_training_data(self, histories: Histories, named_users: int, items: int) -> dict[str, int]:
        """The sizes that `fit` reports."""
        events = histories.events
        events_per_named_user = np.diff(events.offsets)[:named_users]
        events_per_item = EventView(histories).counts(every, "item", items)
        returned_or_cancelled = sum(np.count_nonzero(block.kind >= Kind.RETURNED.value) for _, block in events.blocks())
        return {
            "events": len(events) - int(returned_or_cancelled),
            "users": int(np.count_nonzero(events_per_named_user)),
            "items": int(np.count_nonzero(events_per_item)),
        }

    def count_later_data(self, events: Events, named_users: int) -> Metrics:
        """The sizes that `evaluate` and `update` report."""
        users = np.unique(events.user[events.user < named_users])
        return {"events": len(events), "users": len(users), "items": len(np.unique(events.item))}

    def describe_repeats(self, share: float, *, recommends_seen: bool, has_orders: bool) -> list[Finding]:
        """What `fit` prints about items that users take again."""
        effect = "seen items may be recommended" if recommends_seen else "seen items are masked"
        events = "events after a first order" if has_orders else "events"
        return [Finding("repeats", f"{share:.1%} of {events} are repeats, so {effect}", "recommend --seen")]

    def limit_test_users(self, histories: Histories, items: int) -> int:
        """The most users that a test judges."""
        return most_tested(histories, items)

    def join_validation(self, training: Dataset, joined: Dataset, new: Array) -> tuple[Dataset, Array]:
        """All events to fit on, and which of them validate. `joined` and `new` come from `add_events`."""
        return joined, new

    def select_test_events(self, stored: Dataset, parsed: ParsedBatch, *, repeats: bool) -> tuple[Events, Array]:
        """The events of a later file that can test the model, and which of them it was trained on."""
        schema = stored.preprocessor.schema
        events = named_events(parsed)
        lacks_times = any(name not in parsed.table.columns for name in schema.clock.columns)
        if lacks_times and (repeats or schema.roles.repeats_rows):
            note(["with repeats and no times, events that the model was trained on cannot be told from new ones"])
            return events, np.zeros(len(events), bool)
        is_named = parsed.events.user < len(parsed.users)
        is_known, assumptions = find_known_events(stored, parsed)
        note(finding.text for finding in assumptions)
        return events, is_known[is_named]

    # Storing, updating and forgetting

    def select_stored(self, histories: Histories) -> Histories:
        """What the model keeps of the histories that it was trained on."""
        return histories

    def has_lost_events(self, stored: Events) -> bool:
        """Whether a model that stores only these events lacks what it needs for an update."""
        return not len(stored)

    def defer_training(self, stored: Dataset, addition: Addition) -> Addition:
        """What an update without training keeps of the new events, for a later one to learn."""
        return addition

    def update_statistics(self, old: Statistics, new: Statistics, kept_rows: Array, new_share: float) -> Statistics:
        """The rebuilt model's statistics. `new` was counted on all of a log's events, so it replaces `old`."""
        return new

    def choose_rate_share(self, new_share: float) -> float:
        """The learning rate at which fine-tuning starts, as a share of the model's own."""
        return FINE_TUNING_RATE_SHARE

    def describe_forgotten(self, users: int, events: int) -> str:
        return f"{format_count(users, 'user')} and {format_count(events, 'event')}"
