"""The time zones of Arrow columns, which each writer spells in its own way."""

import re
import zoneinfo
from datetime import datetime
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from nextlike.parsing.table import TEXT

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])([01]?\d|2[0-3]):?([0-5]\d)?", re.IGNORECASE)


def normalise_zone(times: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The same instants, under a name of their zone that Arrow and pandas both know."""
    if not times.type.tz:
        return times
    return times.cast(pa.timestamp(times.type.unit, _normalise_zone_name(times.type.tz)))


def format_local_times(times: pa.Array) -> pa.Array:
    """Write each time in its zone's local time, with its offset, as in `2023-11-14 23:13:20+01:00`."""
    times = normalise_zone(times)
    zone = times.type.tz
    unit = times.type.unit
    if not zone:
        return times.cast(TEXT)
    if zone != "UTC" and not _OFFSET.fullmatch(zone):
        return pc.binary_replace_slice(times.cast(TEXT), start=-2, stop=-2, replacement=":")  # +0100 becomes +01:00
    # Older releases of Arrow look even a fixed offset up in their database of zones, and fail.
    suffix = "Z" if zone == "UTC" else zone
    offset = pa.scalar(datetime.strptime(suffix, "%z").utcoffset(), pa.duration(unit))
    local = pc.add(times.cast(pa.timestamp(unit)), offset)
    return pc.binary_join_element_wise(local.cast(TEXT), pa.scalar(suffix, TEXT), pa.scalar("", TEXT))


@cache
def _normalise_zone_name(zone: str) -> str:
    """An unknown name becomes UTC. That changes no instant, since Arrow stores them in UTC whatever the zone."""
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
