"""Reasons that a person can be shown, such as "bought three times, last in October"."""

from weakref import WeakKeyDictionary

import numpy as np

from nextlike.api.parts import Parts
from nextlike.api.query_users import QueryUsers
from nextlike.data.events import DAY, LATEST, NO_TIME, Events
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.data.time_counts import YEAR
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.verbs import BOUGHT, RATED, choose_verbs
from nextlike.options import Options
from nextlike.parsing import names
from nextlike.ranking.evidence import Evidence
from nextlike.signals.query import Query

# Written out, since `strftime` follows the process's locale.
MONTHS = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
NUMBERS = {3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine", 10: "ten"}
YEARLESS_AGE = 330 * DAY  # an older month is given with its year

# A model gets a new preprocessor whenever it changes, and its evidence goes with the old one.
_EVIDENCE: WeakKeyDictionary[Preprocessor, Evidence] = WeakKeyDictionary()


class ReasonWriter:
    """Words the reasons of one call.

    Args:
        parts: The model.
        users: Those that the call asks about.
        options: The call's.
    """

    def __init__(self, parts: Parts, users: QueryUsers, options: Options) -> None:
        preprocessor, stored, ranker = parts
        self._preprocessor = preprocessor
        self._verbs = choose_verbs(preprocessor.schema)
        self._has_verb = np.array([verb is not None for verb in self._verbs])
        self._is_goods = ranker.statistics.is_goods
        # Given events that have no times are moved to the time of the request.
        are_moved = options["at"] is not None and (options["history"] is not None or not users.has_times)
        self._names_months = preprocessor.calendar and not are_moved
        self._newest = stored.events.newest_time if ranker.time_counts is None else ranker.time_counts.newest
        if preprocessor not in _EVIDENCE:
            is_purchase = np.array([verb == BOUGHT for verb in self._verbs])
            _EVIDENCE[preprocessor] = Evidence(ranker, stored.events, is_purchase)
        self._evidence = _EVIDENCE[preprocessor]
        self._names: dict[int, str] = {}

    def describe_lists(self, histories: Histories, user: Array, item: Array, carts: Events | None = None) -> Array:
        """The first true reason, or None, for each pair of a row of `histories` and an item.

        `user` is sorted. With `carts`, which has a cart for each row, a link to the cart comes first.
        """
        texts = np.full(len(item), None, object)
        events = self._select_telling(histories.events)
        now = Query(histories).now
        starts = np.searchsorted(user, np.arange(len(histories) + 1))
        for row in np.unique(user).tolist():
            own = events[events.offsets[row] : events.offsets[row + 1]]
            had, approved = set(own.item.tolist()), self._find_approved(own)
            in_cart = set() if carts is None else set(carts.item[carts.offsets[row] : carts.offsets[row + 1]].tolist())
            for index in range(starts[row], starts[row + 1]):
                code = int(item[index])
                text = self._describe_link(code, in_cart)
                if text is None and code in had:
                    text = self._describe_repeat(own, code, int(now[row]))
                texts[index] = text or self._describe_link(code, approved) or self._describe_item(code, int(now[row]))
        return texts

    def describe_causes(self, person: Histories, item: int, causes: Array) -> Array:
        """How each of the `causes`, which are items of one user's history, bears on `item`."""
        own = self._select_telling(person.events)
        approved = self._find_approved(own)
        texts = np.full(len(causes), None, object)
        for index, cause in enumerate(causes.tolist()):
            levels = own.level[own.item == cause]
            if not len(levels):
                continue
            if cause == item:
                texts[index] = self._describe_repeat(own, item, int(Query(person).now[0]))
                continue
            verb, _, rest = str(self._verbs[levels.max()]).partition(" ")  # "added X to the cart"
            plain = f"because you {verb} {self._name(cause)} {rest}".rstrip()
            texts[index] = self._describe_link(item, approved & {cause}) or plain
        return texts

    def _select_telling(self, events: Events) -> Events:
        """The events that a reason may mention: no skip, no purchase that was returned in full, and no charge."""
        return events[events.in_history & self._has_verb[events.level] & self._is_goods[events.item]]

    def _find_approved(self, own: Events) -> set[int]:
        """The user's items, less those that they rated low."""
        disliked = own.item[own.liked == 0].tolist() if self._preprocessor.schema.has_ratings else []
        return set(own.item.tolist()).difference(disliked)

    def _describe_repeat(self, own: Events, item: int, now: int) -> str:
        """Of a funnel's steps, it tells the furthest."""
        rows = np.flatnonzero(own.item == item)
        levels = own.level[rows]
        verb = self._verbs[levels.max()]
        rows = rows[[self._verbs[level] == verb for level in levels.tolist()]]
        month = self._name_month(int(own.time[rows[-1]]), now)
        count = self._count_times(verb, own.strength[rows])
        if count is None:
            return f"last {verb} in {month}" if month and verb != RATED else f"{verb} before"
        times = {1: "once", 2: "twice"}.get(count, f"{NUMBERS.get(count, count)} times")
        if month is None:
            return f"{verb} {times}"
        return f"{verb} once, in {month}" if count == 1 else f"{verb} {times}, last in {month}"

    def _count_times(self, verb: str | None, strength: Array) -> int | None:
        """None where the events do not tell: a rating may replace another, and a strength may be hours."""
        column = self._preprocessor.schema.roles.strength
        if verb == BOUGHT:
            return len(strength)  # orders, not units
        if verb == RATED or (column is not None and column not in names.QUANTITY):
            return None
        return len(strength) if column else round(float(strength.sum()))  # equal lines were summed

    def _name_month(self, time: int, now: int) -> str | None:
        if not self._names_months or time <= YEAR:  # row numbers, which stand in for missing times, fall in 1970
            return None
        date = np.datetime64(time, "us").item()
        today = self._newest if now == LATEST else now
        is_recent = today != NO_TIME and today - time < YEARLESS_AGE
        return MONTHS[date.month - 1] if is_recent else f"{MONTHS[date.month - 1]} {date.year}"

    def _describe_link(self, item: int, owned: set[int]) -> str | None:
        if not owned:
            return None
        evidence = self._evidence
        for link, find in (("often bought with", evidence.find_bought_together), ("similar to", evidence.find_similar)):
            for partner in find(item):
                if partner in owned:
                    return f"{link} {self._name(partner)}"
        return None

    def _describe_item(self, item: int, now: int) -> str | None:
        if self._evidence.is_trending(item, now):
            return "trending"
        return "popular" if self._evidence.is_popular[item] else None

    def _name(self, item: int) -> str:
        """The title, or else the id."""
        if item not in self._names:
            codes = np.array([item])
            titles = self._preprocessor.titles(codes)
            title = None if titles is None else titles[0]
            self._names[item] = str(title or self._preprocessor.items.ids(codes)[0])
        return self._names[item]
