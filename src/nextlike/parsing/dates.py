"""Parse dates written as text, in ISO 8601 or in a local spelling."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY, NO_TIME
from nextlike.data.fields import Array
from nextlike.parsing.clocks import parse_clock_text
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.values import matches, rewrite, to_numpy, try_cast

DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
YEAR_FIRST = "year-first"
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

_DATE = (
    r"^(?P<first>\d{1,4}|\pL+)[-/., ]+(?P<second>\d\d?|\pL+)[-/., ]+(?P<third>\d{4}|\d\d?)"
    r"\.?(?:(?:t|[-, _:]+)(?P<clock>\d.*)|z)?$"
)
# These bring other spellings, in lower case, to one that `_DATE` matches.
_REWRITES = (
    (r"[\pZ\s]+", " "),
    (r"^'|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),  # a spreadsheet's mark for text, or a weekday
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),  # 2nd
    (r" (?:at|of|de|um|à) ", " "),  # 2 de enero
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?(\d)?", r"\1-\2-\3 \4"),  # 2024年1月2日
    (r"^(\pL+ \d\d?) (\d\d?:.*) (\d{4})$", r"\1 \3 \2"),  # jan 2 03:04:05 2024, as C's ctime writes
    # 20240102t030405
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _-]?(\d\d)(\d\d)(\d\d)?([.,]\d+)?)(\D.*)?$", r"\1-\2-\3 \4:\5:\6\7\8"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)([t ].*)?$", r"\1-\2-\3\4"),  # 20240102
    (r"(:\d\d):(\D|$)", r"\1\2"),  # the colon that is left above where there are no seconds
    (r"^(\d\d?)(\pL{3})(\d{4})", r"\1 \2 \3"),  # 02jan2024
    (r"^(\d{4}[-/]\d\d)$", r"\1-01"),  # 2024-01
    (r"^(\pL+[-. ]+|\d\d/)(\d{4})$", r"\2-\1 01"),  # jan 2024, 01/2024
    (r" $", ""),
)


def read_iso(values: pa.Array) -> Array | None:
    """Microseconds since 1970 if all values are ISO 8601, or else None. A time with no offset counts as UTC."""
    for zone in (None, "UTC"):  # Arrow reads values without an offset, or values with one
        instants = try_cast(values, pa.timestamp("us", zone))
        if instants is not None:
            return to_numpy(instants.cast(pa.int64()).fill_null(NO_TIME))
    return None


@dataclass(frozen=True)
class WrittenDates:
    """Dates split into their three parts, before it is known which part is the day.

    Attributes:
        parts: [3, values]. The parts as numbers, or -1 where the value is no date.
        is_name: [3, values]. Whether the part is a month's name.
        has_four_digits: [3, values]. Such a part can only be the year.
        clock: Microseconds since midnight UTC, or NO_TIME where the time of day cannot be read.

    Example:
        WrittenDates.split(pa.array(["02/01/2024 14:05"])).to_instants(DAY_FIRST)
    """

    parts: Array
    is_name: Array
    has_four_digits: Array
    clock: Array

    @classmethod
    def split(cls, values: pa.Array) -> Self:
        """Split each of the values, which are text."""
        text = rewrite(pc.utf8_lower(values), _REWRITES)
        *date_parts, clock_text = pc.extract_regex(text, _DATE).flatten()
        numbers, is_name, has_four_digits = zip(*map(_parse_date_part, date_parts), strict=True)
        clock_text = pc.if_else(pc.equal(clock_text, ""), "0", clock_text)  # a bare date is at midnight
        clocks, codes = factorize(clock_text)
        return cls(
            parts=np.stack(numbers),
            is_name=np.stack(is_name),
            has_four_digits=np.stack(has_four_digits),
            clock=spread(parse_clock_text(clocks), codes, missing=NO_TIME),
        )

    def to_instants(self, order: str) -> Array:
        """Microseconds since 1970, or NO_TIME for a value that is no date in this order.

        Args:
            order: DAY_FIRST, MONTH_FIRST or YEAR_FIRST. It decides only where a value's own spelling does not.
        """
        first, second, third = self.parts
        first_is_name, second_is_name, _ = self.is_name
        first_is_year, _, third_is_year = self.has_four_digits
        year_leads = first_is_year | ((order == YEAR_FIRST) & ~third_is_year & ~first_is_name)
        month_leads = ~year_leads & (first_is_name | ((order == MONTH_FIRST) & ~second_is_name))

        written_year = np.where(year_leads, first, third)
        expanded_year = FIRST_SHORT_YEAR + (written_year - FIRST_SHORT_YEAR) % 100
        year = np.where(self.has_four_digits.any(axis=0), written_year, expanded_year)
        month = np.where(month_leads, first, second)
        day = np.select([year_leads, month_leads], [third, second], default=first)
        midnight = compute_midnights(year, month, day)

        is_valid = (midnight != NO_TIME) & (self.clock != NO_TIME) & (self.parts >= 0).all(axis=0)
        is_valid &= self.is_name.sum(axis=0) <= 1
        if order == YEAR_FIRST:
            is_valid &= year_leads | self.is_name.any(axis=0)
        return np.where(is_valid, midnight + self.clock, NO_TIME)


def compute_midnights(year: Array, month: Array, day: Array) -> Array:
    """The start of each date in microseconds since 1970, or NO_TIME if there is no such date."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    exists = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(exists, days.astype(np.int64) * DAY, NO_TIME)


def _parse_date_part(part: pa.Array) -> tuple[Array, Array, Array]:
    """For each row: the part's number or -1, whether it is a name, and whether it has four digits."""
    spellings, codes = factorize(part)
    numbers = [int(word) if word.isdecimal() else MONTHS.get(word, -1) for word in spellings.to_pylist()]
    return (
        spread(np.array(numbers, np.int64), codes, missing=-1),
        spread(matches(spellings, r"\pL"), codes, missing=False),
        spread(matches(spellings, r"\d{4}"), codes, missing=False),
    )
