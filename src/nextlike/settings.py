"""Settings are declared once, as dataclass fields; `--set`, its checks and the reference all come from there."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, field, fields
from typing import Any, TypeVar

from nextlike.errors import NextlikeError

T = TypeVar("T")
SWITCHES = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


def setting(
    default: T, meaning: str, *, minimum: float = 0, maximum: float = math.inf, choices: tuple[str, ...] = ()
) -> T:
    return field(default=default, metadata={"meaning": meaning, "range": (minimum, maximum), "choices": choices})


def declared(settings: type) -> Iterator[Field[Any]]:
    return iter(fields(settings))


def checked(settings: type, given: Mapping[str, object]) -> dict[str, Any]:
    """The given values, typed and in range, under their declared names."""
    known = {each.name: each for each in declared(settings)}
    values = {}
    for spelling, value in given.items():
        name = spelling.strip().lower().replace("-", "_")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise NextlikeError(f"There is no setting {spelling!r}.{hint} This model has: {', '.join(sorted(known))}.")
        try:
            values[name] = _parse(known[name], str(value).strip().lower())
        except (KeyError, ValueError):
            raise NextlikeError(f"The setting {name} cannot be {value!r}: give {allowed(known[name])}.") from None
    return values


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise NextlikeError("--seed must be a whole number from 0 to 2**63 - 1.")


def allowed(declaration: Field[Any]) -> str:
    if declaration.type is bool:
        return "true or false"
    if declaration.type is str:
        return " or ".join(declaration.metadata["choices"])
    low, high = declaration.metadata["range"]
    kind = "a whole number" if declaration.type is int else "a number"
    return f"{kind} from {low:,}" + (f" to {high:,}" if high < math.inf else "")


def _parse(declaration: Field[Any], text: str) -> object:
    if declaration.type is bool:
        return SWITCHES[text]
    if declaration.type is str:
        return {choice: choice for choice in declaration.metadata["choices"]}[text]
    number = int(text) if declaration.type is int else float(text)
    low, high = declaration.metadata["range"]
    if not (math.isfinite(number) and low <= number <= high):
        raise ValueError(text)
    return number
