"""How a model of a plain table is fitted, tested and updated. It stores its users' features, and none of its rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.data.statistics import Statistics
from nextlike.errors import NextlikeError
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.additions import Addition, require_essential_columns
from nextlike.ingest.dataset import Dataset, shift_anonymous_users
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.stored_table import StoredTable
from nextlike.parsing.findings import Finding, format_count
from nextlike.sources.console import note
from nextlike.specs.base import ModelSpec


@dataclass(frozen=True)
class TablePolicy:
    """`LogPolicy` says what each member is for."""

    splits_rows = True
    default_model = "arfm"
    compared_models = ("arfm", "deepfm", "fm", "wide-deep")
    tests_rows = True
    optional_context = False
    left_after_forgetting = "their share of the counts of items and of other columns' values"

    # Refusals

    def check_model(self, name: str, model_class: type[ModelSpec]) -> None:
        if model_class.reads_history:
            raise NextlikeError(
                f"{name} learns from a log with a user and an item column. For a table, use --model arfm."
            )

    def check_split(self, spec: str, rule: str) -> None:
        if rule in ("last", "midway"):
            raise NextlikeError(
                f"--split {spec} needs users' histories, and this is a table. Use time:0.1 or random:0.2."
            )

    def require_log(self, action: str) -> None:
        raise NextlikeError(f"This model was fitted on a table, so it cannot {action}. Use predict.")

    # Fitting and testing

    def likes_are_outcomes(self, preprocessor: Preprocessor) -> bool:
        return False

    def count_training_data(self, histories: Histories, named_users: int, items: int) -> dict[str, int]:
        return {"rows": len(histories.events)}

    def count_later_data(self, events: Events, named_users: int) -> Metrics:
        return {"rows": len(events)}

    def describe_repeats(self, share: float, *, recommends_seen: bool, has_orders: bool) -> list[Finding]:
        return []

    def limit_test_users(self, histories: Histories, items: int) -> int:
        return len(histories)

    def join_validation(self, training: Dataset, joined: Dataset, new: Array) -> tuple[Dataset, Array]:
        """`add_events` returns only the new rows, so the training rows are put back."""
        earlier = shift_anonymous_users(
            training.events, len(training.preprocessor.users), len(joined.preprocessor.users)
        )
        later = replace(joined.events, basket=joined.events.basket + earlier.basket.max() + 1)
        rows = replace(earlier.followed_by(later), users=later.users)
        by_user = np.argsort(rows.user, kind="stable")
        return replace(joined, events=rows[by_user]), by_user >= len(earlier)

    def select_test_events(self, stored: Dataset, parsed: ParsedBatch, *, repeats: bool) -> tuple[Events, Array]:
        """Rows may equal the training rows by chance, so they count as known only if all of them do."""
        require_essential_columns(parsed.table, stored.preprocessor.schema)
        is_known = StoredTable(stored).find_known_rows(parsed)
        if is_known.any() and not is_known.all():
            rows = format_count(int(is_known.sum()), "row")
            note([f"{rows} of {len(is_known):,} trained the model, so these figures flatter it"])
        return parsed.events, np.full(len(is_known), is_known.all())

    # Storing, updating and forgetting

    def select_stored(self, histories: Histories) -> Histories:
        return histories.where(slice(0))

    def has_lost_events(self, stored: Events) -> bool:
        return False

    def defer_training(self, stored: Dataset, addition: Addition) -> Addition:
        if not addition.new.any():
            return addition
        note(["a model of a table stores no rows, so without training they are only scored"])
        return Addition.empty(stored)

    def update_statistics(self, old: Statistics, new: Statistics, kept_rows: Array, new_share: float) -> Statistics:
        """`new` was counted on the new rows alone, so it is added to `old`, less the users who are not kept."""
        old_item_counts = np.pad(old.item_counts, (0, len(new.item_counts) - len(old.item_counts)))
        old_user_counts = np.zeros(len(new.user_counts), old.user_counts.dtype)
        old_user_counts[kept_rows] = old.user_counts[kept_rows]
        combinations = new.combinations
        if combinations is not None and old.combinations is not None:
            combinations = combinations.add(old.combinations.keep_users(kept_rows))
        return replace(
            new,
            item_counts=new.item_counts + old_item_counts,
            user_counts=new.user_counts + old_user_counts,
            typical=old.typical + new_share * (new.typical - old.typical),
            combinations=combinations,
        )

    def choose_rate_share(self, new_share: float) -> float:
        """There is nothing to replay, so small steps are all that protects what the earlier rows taught."""
        return math.sqrt(new_share)

    def describe_forgotten(self, users: int, events: int) -> str:
        return format_count(users, "user")
