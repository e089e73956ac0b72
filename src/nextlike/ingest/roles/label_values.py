"""Labels that only their values reveal: event types in unknown words or codes, and ratings under a vague name."""

import numpy as np

from nextlike.data.events import NO_TIME
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.funnel import MAX_EVENT_TYPES, Funnel, find_funnel
from nextlike.ingest.labels.words import Stage, guess_stage
from nextlike.ingest.roles.cell_tests import holds_numbers, holds_yes_or_no
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.roles.profile import NEARLY_ALL, SAMPLE_ROWS, Profile, sample_whole_groups
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.table import Table

_VALUE = names.Names(
    (
        "(?:event|action|interaction|feedback)?(?:value|weight) ",
        "preference pref affinity sentiment polarity opinion",
    )
)
_RATING_EVENT = names.Names(("(?:item|product|movie|user)?(?:rated?|ratings?|review(?:ed)?)(?:item|product|movie)?",))
_MIN_NEGATIVE_SHARE = 0.05
_MANY_NEGATIVES = 0.2
_MAX_SIGNED_RATING = 10


def find_funnel_column(table: Table, roles: Roles, time_format: str | None) -> str | None:
    """A free column whose values follow one another on one item. Among order lines it needs an event column's name."""
    named = names.EVENT.among(roles.free)
    others = [] if roles.basket else [name for name in roles.free if name not in named]
    candidates = [name for name in named + others if _could_hold_event_types(table, roles, name)]
    return next(iter(_find_funnels(table, roles, candidates, time_format)), None)


def find_label_funnel(table: Table, roles: Roles, time_format: str | None) -> Funnel | None:
    """The steps that the values of the label column make, if they are event types."""
    if roles.label is None or not _could_hold_event_types(table, roles, roles.label):
        return None
    return _find_funnels(table, roles, [roles.label], time_format).get(roles.label)


def _could_hold_event_types(table: Table, roles: Roles, name: str) -> bool:
    if not 1 < len(sample_values(table.columns[name])) <= MAX_EVENT_TYPES:
        return False
    if name in names.EVENT:
        return True
    is_opinion = name in names.RATING or holds_yes_or_no(table, name)
    return not is_opinion and not (roles.has_header and holds_numbers(table, name))


def _find_funnels(table: Table, roles: Roles, columns: list[str], time_format: str | None) -> dict[str, Funnel]:
    owner = roles.user or roles.session
    if not columns or owner is None or roles.item is None:
        return {}
    table = sample_whole_groups(table, roles.item, SAMPLE_ROWS)  # a funnel's steps may lie far apart in the file
    pair = Profile(table).group_rows(owner, roles.item)
    time = np.zeros(len(table), np.int64)
    if roles.time:
        try:
            time = Clock.fit(table, roles.time, time_format).read(table)
        except NextlikeError:
            return {}  # reading the log will report it
    pair[time == NO_TIME] = -1
    if not (pair >= 0).any():
        return {}
    funnels = {}
    for name in columns:
        types = Distinct.of(table.columns[name])
        allow_ties = name in names.EVENT or name == roles.label or not roles.has_header
        funnel = find_funnel(types, pair, time, allow_ties=allow_ties) if 1 < len(types) <= MAX_EVENT_TYPES else None
        if funnel:
            funnels[name] = funnel
    return funnels


def find_value_column(profile: Profile, roles: Roles) -> str | None:
    """A column such as `EVENT_VALUE` or `weight`, if the event type calls it a rating or it has both signs."""
    events = names.EVENT.among(roles.free)
    for name in _VALUE.among(roles.free):
        if not holds_numbers(profile.table, name):
            continue
        if any(_is_filled_by_ratings(profile, name, event) for event in events):
            return name
        if not (events or roles.basket or roles.strength) and _has_both_signs(profile.cells(name)):
            return name
    return None


def _is_filled_by_ratings(profile: Profile, name: str, event: str) -> bool:
    types = profile.cells(event)
    if len(types) > MAX_EVENT_TYPES:
        return False
    words = types.values.to_pylist()
    if any((guess_stage(word) or Stage.VIEW) > Stage.VIEW for word in words if word not in _RATING_EVENT):
        return False  # carts and purchases say more
    is_rating = types.spread(np.array([word in _RATING_EVENT for word in words], bool), False)
    return bool(is_rating[profile.cells(name).index >= 0].mean() >= NEARLY_ALL)


def _has_both_signs(cells: Distinct) -> bool:
    numbers, _ = read_numbers(cells.values, earlier=NumberStyle.DECIMAL_COMMA)
    negative_share = np.average(numbers < 0, weights=cells.counts)
    # Neither a -1 that marks a blank, nor amounts of money with some refunds.
    is_on_a_scale = np.abs(numbers).max() <= _MAX_SIGNED_RATING and -numbers.min() >= numbers.max() / 2 > 0
    has_few_values = len(numbers) <= 2 * _MAX_SIGNED_RATING + 1
    return bool(is_on_a_scale and negative_share >= (_MIN_NEGATIVE_SHARE if has_few_values else _MANY_NEGATIVES))
