"""Settings are declared once, as dataclass fields. `--set`, its checks and the reference all come from there."""

import difflib
import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, field, fields
from typing import Any, TypeVar

from nextlike.errors import NextlikeError

T = TypeVar("T")
SWITCHES = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}
_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float, "str": str}


def setting(
    default: T,
    meaning: str,
    *,
    minimum: float = 0,
    maximum: float = math.inf,
    choices: tuple[str, ...] = (),
    older: T | None = None,
) -> T:
    """Declare a field of a model's `Settings`: a bool, an int, a float, or a str with `choices`.

    Args:
        default: Its value unless `--set` or the model's `choose_defaults` gives another.
        meaning: One sentence, which `nextlike models NAME` prints.
        minimum: The lowest number allowed.
        maximum: The highest number allowed.
        choices: The strings allowed.
        older: For a setting that is added after models were saved, the value that describes those models.
            Without it their files are refused, since the default could change their answers.

    Example:
        >>> layers: int = setting(2, "Encoder blocks.", minimum=1, maximum=8)
    """
    metadata = {"meaning": meaning, "range": (minimum, maximum), "choices": choices, "older": older}
    return field(default=default, metadata=metadata)


def list_settings(settings: type) -> Iterator[Field[Any]]:
    """Iterate over the declarations in a `Settings` class."""
    return iter(fields(settings))


def get_type(declaration: Field[Any]) -> type | None:
    """Return bool, int, float or str; None for any other annotation."""
    annotation = declaration.type  # a string under `from __future__ import annotations`
    return _TYPES.get(getattr(annotation, "__name__", str(annotation)))


def check_declarations(settings: type) -> None:
    """Refuse a `Settings` class whose fields `--set` could not parse or a model file could not hold."""
    owner = settings.__qualname__
    if inspect.get_annotations(settings) and "__dataclass_fields__" not in vars(settings):
        raise NextlikeError(f"{owner} needs the decorator @dataclass(frozen=True).")
    for declaration in list_settings(settings):
        value_type = get_type(declaration)
        if "meaning" not in declaration.metadata or declaration.name != declaration.name.lower():
            raise NextlikeError(f"Declare {owner}.{declaration.name} in lower case, with setting(default, meaning).")
        if value_type is None or (value_type is str and not declaration.metadata["choices"]):
            raise NextlikeError(f"{owner}.{declaration.name} must be a bool, an int, a float, or a str with choices.")


def parse_settings(settings: type, given: Mapping[str, object]) -> dict[str, Any]:
    """Parse the `given` values, check their ranges, and return them under their declared names."""
    known = {declaration.name: declaration for declaration in list_settings(settings)}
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
            raise NextlikeError(
                f"The setting {name} cannot be {value!r}: give {describe_allowed(known[name])}."
            ) from None
    return values


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise NextlikeError("--seed must be a whole number from 0 to 2**63 - 1.")


def describe_allowed(declaration: Field[Any]) -> str:
    """Describe the values that a setting takes, such as "a whole number from 1 to 8"."""
    value_type = get_type(declaration)
    if value_type is bool:
        return "true or false"
    if value_type is str:
        return " or ".join(declaration.metadata["choices"])
    low, high = declaration.metadata["range"]
    kind = "a whole number" if value_type is int else "a number"
    upper_limit = f" to {high:,}" if high < math.inf else ""
    return f"{kind} from {low:,}{upper_limit}"


def _parse(declaration: Field[Any], text: str) -> object:
    value_type = get_type(declaration)
    if value_type is bool:
        return SWITCHES[text]
    if value_type is str:
        choices = {choice.lower(): choice for choice in declaration.metadata["choices"]}
        return choices[text]
    number = int(text) if value_type is int else float(text)
    low, high = declaration.metadata["range"]
    if not (math.isfinite(number) and low <= number <= high):
        raise ValueError(text)
    return number
