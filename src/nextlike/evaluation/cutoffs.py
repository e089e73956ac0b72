"""The list lengths at which ranking metrics are computed."""

from collections.abc import Iterable
from numbers import Integral

from nextlike.errors import NextlikeError

Cutoffs = tuple[int, ...]  # distinct; intervals and verdicts use the first
DEFAULT_CUTOFFS: Cutoffs = (10,)


def parse_cutoffs(k: int | str | Iterable[int | str] | None) -> Cutoffs:
    """Read the option `k`: 20, [5, 20] or "5,20". The order is kept, and None gives the default."""
    if k is None:
        return DEFAULT_CUTOFFS
    given: list[object] = []
    for entry in k if isinstance(k, Iterable) and not isinstance(k, str) else [k]:
        given += entry.split(",") if isinstance(entry, str) else [entry]
    if not given or not all(_is_cutoff(value) for value in given):
        raise NextlikeError(f"k must be one or more whole numbers from 1, such as 10 or 5,20, not {k!r}.")
    return tuple(dict.fromkeys(int(str(value)) for value in given))


def _is_cutoff(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().isdecimal() and int(value) >= 1
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
