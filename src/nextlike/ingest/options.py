"""The options that say how to read a file, and the command line that gives them."""

import shlex
from dataclasses import dataclass, fields, replace
from typing import Any

from nextlike.sources.reading import describe_source, describe_sources


@dataclass(frozen=True)
class ReadOptions:
    """The options of `fit` that concern reading, under the same names.

    Columns are named ignoring case, or numbered from 1 in a file with no header.
    """

    sql: str | None = None  # concerns the data, and no other file
    unnest: str | None = None
    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None  # one column, or several joined by "+" or ","
    label_col: str | None = None
    basket_col: str | None = None
    strength_col: str | None = None
    item_feature_col: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    charge: tuple[str, ...] = ()
    not_charge: tuple[str, ...] = ()
    like: str | None = None
    context: tuple[str, ...] = ()
    unrated: str | None = None
    file_order: bool = False
    time_format: str | None = None
    encoding: str | None = None
    text_model: str | None = None

    def __post_init__(self) -> None:
        # From Python come `unrated=0`, `like=["cart", "purchase"]` and `ignore="price"`.
        for option in fields(self):
            value = getattr(self, option.name)
            parts = tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
            if option.default == ():
                object.__setattr__(self, option.name, () if value is None else parts)
            elif option.default is None and value is not None:
                object.__setattr__(self, option.name, ",".join(parts))


@dataclass(frozen=True)
class Command:
    """The `fit` that is running, so that a refusal can show it again with the cure added."""

    data: object
    options: ReadOptions
    item_features: object = None
    user_features: object = None

    def format_with(self, **changes: Any) -> str:
        """The command with these options changed, on a line of its own. For a frame it is a Python call."""
        options = replace(self.options, **changes)
        given = {option.name: getattr(options, option.name) for option in fields(options)}
        for name in ("item_features", "user_features"):
            given[name] = describe_source(getattr(self, name))
        given = {name: value for name, value in given.items() if value}
        data = describe_sources(self.data)
        if data is None:
            keywords = ", ".join(f"{name}={value!r}" for name, value in given.items())
            return f"\n    nextlike.fit(data, {keywords})"
        words = ["nextlike", "fit", *data]
        for name, value in given.items():
            for each in value if isinstance(value, tuple) else [value]:
                words += [flag(name)] if each is True else [flag(name), each]
        return f"\n    {shlex.join(words)}"


def flag(option: str) -> str:
    """`user_col` as `--user-col`."""
    return "--" + option.replace("_", "-")
