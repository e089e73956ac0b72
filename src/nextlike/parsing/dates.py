"""Dates and clock times written as text, in ISO or in a local spelling."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY, NO_TIME, SECOND
from nextlike.data.fields import Array
from nextlike.parsing.distinct import distinct, spread
from nextlike.parsing.values import matches, to_numpy, try_cast

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day-first", "month-first", "year-first"
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
FIRST_SHORT_YEAR = 1969  # as in POSIX, two-digit years run from 1969 to 2068

# English, German, French, Spanish, Italian, Portuguese and Dutch. Any start of three letters or more will do.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}
# The names of RFC 2822, and the European and Japanese ones that mean only one thing.
_ZONE_HOURS = {"": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_CLOCK = (
    r"^(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,6})\d*)?)?)?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)? ?(?P<zone>[a-z]{0,4}) ?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?(?: [a-z]{3,4}| ?[(\[].*[)\]])?)?$"
)
_DATE = (
    r"^(?P<first>\d{1,4}|\pL+)[-/., ]+(?P<second>\d\d?|\pL+)[-/., ]+(?P<third>\d{4}|\d\d?)"
    r"\.?(?:(?:t|[-, _:]+)(?P<clock>\d.*)|z)?$"
)
_REWRITES = (
    (r"[\pZ\s]+", " "),
    (r"^'|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r" (?:at|of|de|um|à) ", " "),
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?(\d)?", r"\1-\2-\3 \4"),
    (r"^(\pL+ \d\d?) (\d\d?:.*) (\d{4})$", r"\1 \3 \2"),  # C's ctime puts the year last
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _-]?(\d\d)(\d\d)(\d\d)?([.,]\d+)?)(\D.*)?$", r"\1-\2-\3 \4:\5:\6\7\8"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)([t ].*)?$", r"\1-\2-\3\4"),
    (r"(:\d\d):(\D|$)", r"\1\2"),
    (r"^(\d\d?)(\pL{3})(\d{4})", r"\1 \2 \3"),
    (r"^(\d{4}[-/]\d\d)$", r"\1-01"),
    (r"^(\pL+[-. ]+|\d\d/)(\d{4})$", r"\2-\1 01"),
    (r" $", ""),
)


def read_iso(values: pa.Array) -> Array | None:
    """The fast path, for a column that is ISO 8601 throughout. A time with no offset counts as UTC."""
    for zone in (None, "UTC"):
        instants = try_cast(values, pa.timestamp("us", zone))
        if instants is not None:
            return to_numpy(instants.cast(pa.int64()).fill_null(NO_TIME))
    return None


def read_clocks(values: pa.Array) -> Array:
    """Microseconds since midnight for values such as `14:05` or `2 PM`, and NO_TIME for the rest."""
    text = pc.replace_substring_regex(pc.utf8_lower(values), r"\pZ+", " ")
    return np.where(matches(text, r":|[ap]\.?m"), _clocks(text), NO_TIME)


@dataclass(frozen=True)
class WrittenDates:
    """Dates cut into their three parts, before it is known which part is the day."""

    parts: Array  # [3, values]; -1 where the value is no date
    named: Array  # [3, values]: the part is a month's name
    long: Array  # [3, values]: the part has four digits
    clock: Array  # microseconds since midnight UTC, or NO_TIME if unreadable

    @classmethod
    def cut(cls, values: pa.Array) -> Self:
        text = pc.utf8_lower(values)
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
        *parts, clock = pc.extract_regex(text, _DATE).flatten()
        clocks, codes = distinct(pc.if_else(pc.equal(clock, ""), "0", clock))
        numbers, named, long = zip(*map(_date_part, parts), strict=True)
        return cls(np.stack(numbers), np.stack(named), np.stack(long), spread(_clocks(clocks), codes, NO_TIME))

    def instants(self, order: str) -> Array:
        """Microseconds since 1970, or NO_TIME. `order` decides only where the spelling itself does not."""
        first, second, third = self.parts
        year_leads = self.long[0] | ((order == YEAR_FIRST) & ~self.long[2] & ~self.named[0])
        month_leads = ~year_leads & (self.named[0] | ((order == MONTH_FIRST) & ~self.named[1]))
        year = np.where(year_leads, first, third)
        year = np.where(self.long.any(axis=0), year, FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100)
        month = np.where(month_leads, first, second)
        day = np.select([year_leads, month_leads], [third, second], first)
        midnight = midnights(year, month, day)
        valid = (midnight != NO_TIME) & (self.clock != NO_TIME) & (self.parts >= 0).all(axis=0)
        valid &= self.named.sum(axis=0) <= 1
        if order == YEAR_FIRST:
            valid &= year_leads | self.named.any(axis=0)
        return np.where(valid, midnight + self.clock, NO_TIME)


def midnights(year: Array, month: Array, day: Array) -> Array:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    exists = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(exists, days.astype(np.int64) * DAY, NO_TIME)


def _date_part(part: pa.Array) -> tuple[Array, Array, Array]:
    spellings, codes = distinct(part)
    words = spellings.to_pylist()
    numbers = np.array([int(word) if word.isdecimal() else MONTHS.get(word, -1) for word in words], np.int64)
    named, long = matches(spellings, r"\pL"), matches(spellings, r"\d{4}")
    return spread(numbers, codes, -1), spread(named, codes, False), spread(long, codes, False)


def _clocks(text: pa.Array) -> Array:
    found = pc.extract_regex(text, _CLOCK)
    groups = dict(zip(found.type.names, found.flatten(), strict=True))
    groups["fraction"] = pc.utf8_rpad(groups["fraction"], 6, "0")
    hour, minute, second, fraction, zone_hour, zone_minute = (
        to_numpy(pc.utf8_lpad(groups[name].fill_null(""), 1, "0").cast(pa.int64()))
        for name in ("hour", "minute", "second", "fraction", "zone_hour", "zone_minute")
    )
    zone = to_numpy(pc.index_in(groups["zone"], value_set=pa.array(list(_ZONE_HOURS))).fill_null(-1))
    offset = np.array(list(_ZONE_HOURS.values()))[zone] * HOUR
    offset += (zone_hour * HOUR + zone_minute * MINUTE) * np.where(matches(groups["sign"], "-"), -1, 1)
    twelve_hour = matches(groups["half"], "[ap]")
    valid = (zone >= 0) & (minute < 60) & (second <= 60) & (zone_hour < 24) & ~(twelve_hour & (hour > 12))
    hour = np.where(twelve_hour, hour % 12 + 12 * matches(groups["half"], "p"), hour)
    local = hour * HOUR + minute * MINUTE + second * SECOND + fraction
    return np.where(valid & (local <= DAY + SECOND), local - offset, NO_TIME)
