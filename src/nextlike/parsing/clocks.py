"""Parse times of day, such as `14:05`, `2 PM` and `14:05:09.5+01:00`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY, NO_TIME, SECOND
from nextlike.data.fields import Array
from nextlike.parsing.values import matches, to_numpy

MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DIGIT_CLOCKS = {"hhmm": 100, "hhmmss": 1}  # times with no colon, and the factor that gives them six digits

_MIN_CLOCK_VALUES = 20

# Hours ahead of UTC: the names of RFC 2822, and the European and Japanese ones that mean only one thing.
_ZONE_HOURS = {"": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_CLOCK = (
    r"^(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,6})\d*)?)?)?"
    r" ?(?:(?P<am_pm>[ap])\.? ?m\.?)?"
    r" ?(?P<zone>[a-z]{0,4})"
    r" ?(?:(?P<sign>[-+])(?P<offset_hour>\d\d?):?(?P<offset_minute>\d\d)?(?: [a-z]{3,4}| ?[(\[].*[)\]])?)?$"
)


def read_clocks(values: pa.Array) -> Array:
    """Microseconds since midnight UTC for the values that are times of day, and NO_TIME for the rest.

    A value must have a colon, AM or PM, so that a bare number is no time.
    """
    text = pc.replace_substring_regex(pc.utf8_lower(values), r"\pZ+", " ")
    return np.where(matches(text, r":|[ap]\.?m"), parse_clock_text(text), NO_TIME)


def parse_clock_text(text: pa.Array) -> Array:
    """`read_clocks` for lower-case text that is known to be a time of day, so that `14` and `14.05` count too."""
    match = pc.extract_regex(text, _CLOCK)
    fields = dict(zip(match.type.names, match.flatten(), strict=True))
    hour = _parse_digits(fields["hour"])
    minute = _parse_digits(fields["minute"])
    second = _parse_digits(fields["second"])
    microsecond = _parse_digits(pc.utf8_rpad(fields["fraction"], width=6, padding="0"))

    is_twelve_hour = matches(fields["am_pm"], "[ap]")
    is_valid = (minute < 60) & (second <= 60) & ~(is_twelve_hour & (hour > 12))  # second 60 is a leap second
    hour = np.where(is_twelve_hour, hour % 12 + 12 * matches(fields["am_pm"], "p"), hour)
    local_time = hour * HOUR + minute * MINUTE + second * SECOND + microsecond
    is_valid &= local_time <= DAY + SECOND

    offset, is_known_zone = _parse_offsets(fields)
    return np.where(is_valid & is_known_zone, local_time - offset, NO_TIME)


def _parse_offsets(fields: dict[str, pa.Array]) -> tuple[Array, Array]:
    """Microseconds ahead of UTC, and a mask of the valid ones. A value that did not match `_CLOCK` is not valid."""
    zone = to_numpy(pc.index_in(fields["zone"], value_set=pa.array(list(_ZONE_HOURS))).fill_null(-1))
    named_offset = np.array(list(_ZONE_HOURS.values()))[zone] * HOUR
    hours = _parse_digits(fields["offset_hour"])
    minutes = _parse_digits(fields["offset_minute"])
    sign = np.where(matches(fields["sign"], "-"), -1, 1)
    offset = named_offset + sign * (hours * HOUR + minutes * MINUTE)
    return offset, (zone >= 0) & (hours < 24)


def _parse_digits(digits: pa.Array) -> Array:
    """Integers, with 0 for an empty field."""
    return to_numpy(pc.utf8_lpad(digits.fill_null(""), width=1, padding="0").cast(pa.int64()))


def detect_digit_clock(values: pa.Array) -> str | None:
    """A key of `DIGIT_CLOCKS` if these distinct values are times such as `931` or `093105`.

    Durations have minutes of 60 and more, or are small or round.
    """
    if len(values) < _MIN_CLOCK_VALUES or not matches(values, r"^\d{1,6}(\.0)?$").all():
        return None
    numbers = to_numpy(values.cast(pa.float64()))
    form = "hhmm" if np.quantile(numbers, 0.99) <= 2400 else "hhmmss"
    hours, minutes, seconds = _split_digits(numbers, form)
    is_valid = (hours <= 24) & (minutes < 60) & (seconds < 60)
    is_varied = hours.max() >= 10 and len(np.unique(minutes)) >= 10
    return form if is_valid.mean() >= 0.99 and is_varied else None


def read_digit_clocks(numbers: Array, form: str) -> Array:
    """Microseconds since midnight, as floats."""
    hours, minutes, seconds = _split_digits(numbers, form)
    return hours * HOUR + minutes * MINUTE + seconds * SECOND


def _split_digits(numbers: Array, form: str) -> tuple[Array, Array, Array]:
    hhmmss = numbers * DIGIT_CLOCKS[form]
    return hhmmss // 10_000, hhmmss // 100 % 100, hhmmss % 100
