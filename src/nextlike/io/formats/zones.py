"""The time zones of Arrow columns, which each writer spells in its own way."""

import re
import zoneinfo
from functools import cache

import pyarrow as pa

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])([01]?\d|2[0-3]):?([0-5]\d)?", re.IGNORECASE)


def respell_zone(times: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The same instants, under a name of their zone that Arrow and pandas both know."""
    if not times.type.tz:
        return times
    return times.cast(pa.timestamp(times.type.unit, _spell_zone(times.type.tz)))


@cache
def _spell_zone(zone: str) -> str:
    """Arrow stores instants in UTC whatever the zone, so UTC is right for `Z` and for a name that nobody knows."""
    if zone.upper() in ("UTC", "Z"):
        return "UTC"
    offset = _OFFSET.fullmatch(zone)
    if offset:
        sign, hours, minutes = offset.groups("00")
        return f"{sign}{hours:0>2}:{minutes}"
    known = {name.lower(): name for name in zoneinfo.available_timezones()}
    name = known.get(zone.removeprefix("dateutil/").lower(), "UTC")
    try:
        pa.array([0], pa.timestamp("s", name)).cast(pa.string())
    except pa.ArrowInvalid:  # Arrow has its own database of zones, or none
        return "UTC"
    return name
