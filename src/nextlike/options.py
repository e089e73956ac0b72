"""A command's options are the parameters of its library function, and are declared nowhere else.

The signature gives an option's name, type, default, choices and limits. The first sentence under the docstring's
`Args:` is its help. The command line and the server build their own options from `list_options`.

To add an option, add a parameter and its line under `Args:`. Its type is `bool`, `int`, `float`, `str`, a `Literal`,
one of the aliases below, or `Annotated[..., Option(...)]`. The modules that hold such functions import the heavy
libraries only when they are called, so that `--help` is quick.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from nextlike.errors import NextlikeError

Options: TypeAlias = Mapping[str, Any]  # the value of every option of one call, by name
Form = Literal[
    "plain",
    "integer",
    "text",
    "texts",
    "id",
    "ids",
    "path",
    "items",
    "history",
    "cart",
    "time",
    "conditions",
    "rules",
    "settings",
    "python",
]


class InlineText(str):
    """Text that is the value itself, where plain text could name a file. The server's clients cannot name files."""


@dataclass(frozen=True)
class Option:
    """What a parameter's Python type does not say.

    Attributes:
        form: How the command line and HTTP write the value. "plain" is the Python type itself. HTTP has no form for
            a "path", and neither has one for a "python" value.
        metavar: The placeholder in `--help`.
        flags: The command line's names, if they are not `--` and the parameter's name.
        minimum: The least value of a number.
        maximum: The greatest value of a number.
        http: Whether the server takes the option.
        http_maximum: A lower maximum, which protects the server.
    """

    form: Form = "plain"
    metavar: str | None = None
    flags: tuple[str, ...] = ()
    minimum: float = -math.inf
    maximum: float = math.inf
    http: bool = True
    http_maximum: float = math.inf


FilePath: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = Annotated[Any, Option("path", "F")]  # a path, or a pandas, Polars or Arrow frame
Sql: TypeAlias = Annotated[str | None, Option("text", "QUERY", http=False)]
Column: TypeAlias = Annotated[str | None, Option("text", "C")]
Columns: TypeAlias = Annotated[str | Sequence[str], Option("texts", "C")]
Id: TypeAlias = Annotated[Any, Option("id", "ID")]
Users: TypeAlias = Annotated[Any, Option("ids", "ID", flags=("--user",))]
Items: TypeAlias = Annotated[Any, Option("items", "F")]  # item ids, (user, item) pairs, or a table of either
History: TypeAlias = Annotated[Any, Option("history", "ID,ID,...")]
Cart: TypeAlias = Annotated[Any, Option("cart", "ID,ID,...")]
Time: TypeAlias = Annotated[Any, Option("time", "TIME|F")]  # one time, or a table or mapping of user and time
Conditions: TypeAlias = Annotated[Mapping[str, object] | Sequence[str] | None, Option("conditions", "COLUMN=VALUE")]
Rules: TypeAlias = Annotated[Any, Option("rules", "F")]  # the path of a TOML file, or a mapping of the same shape
Settings: TypeAlias = Annotated[Mapping[str, object] | None, Option("settings", "KEY=VALUE", flags=("--set",))]
Count: TypeAlias = Annotated[int, Option(metavar="N", flags=("-k",), minimum=1, http_maximum=1_000)]
ListLengths: TypeAlias = Annotated[int | str | Sequence[int] | None, Option("texts", "N,N", flags=("--k", "-k"))]
Share: TypeAlias = Annotated[float, Option(metavar="X", minimum=0, maximum=1)]
Seed: TypeAlias = Annotated[int, Option(metavar="N")]
Seen: TypeAlias = Literal["auto", "exclude", "include", "only"]
RankBy: TypeAlias = Literal["auto", "next", "like", "both"]


@dataclass(frozen=True)
class Parameter:
    """One option, as read from a function."""

    name: str
    type: Any  # without `| None`
    default: Any
    choices: tuple[str, ...]
    help: str
    option: Option


@cache
def list_options(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The parameters of `function` that have a default, by name."""
    parameters = inspect.signature(function).parameters.values()
    optional = [each for each in parameters if each.default is not inspect.Parameter.empty]
    # The other annotations may name classes that have not been imported.
    annotated = SimpleNamespace(__annotations__={each.name: each.annotation for each in optional})
    hints = get_type_hints(annotated, inspect.unwrap(function).__globals__, include_extras=True)
    descriptions = read_argument_docs(function)
    return {
        each.name: _describe(each.name, hints[each.name], each.default, descriptions.get(each.name, ""))
        for each in optional
    }


def read_argument_docs(function: Callable[..., Any]) -> dict[str, str]:
    """The entries under `Args:` in the docstring, by name."""
    docstring = inspect.getdoc(function) or ""
    section = docstring.partition("\nArgs:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^ {4}\**(\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def _describe(name: str, hint: Any, default: Any, description: str) -> Parameter:
    option = Option()
    hint = _without_none(hint)
    if get_origin(hint) is Annotated:
        hint, option = get_args(hint)
        hint = _without_none(hint)
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    first_sentence = re.split(r"(?<=\.) ", description)[0]
    return Parameter(name, hint, default, choices, first_sentence.replace("`", ""), option)


def _without_none(hint: Any) -> Any:
    if get_origin(hint) not in (Union, UnionType):
        return hint
    members = [each for each in get_args(hint) if each is not NoneType]
    return members[0] if len(members) == 1 else hint


def collect_options(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of `function`, from `given` or its default, checked against its choices and limits."""
    options = {}
    for name, parameter in list_options(function).items():
        value = given.get(name, parameter.default)
        if value is not parameter.default:
            _check_value(parameter, value)
        options[name] = value
    return options


def drop_defaults(function: Callable[..., Any], options: Options) -> dict[str, Any]:
    """Those of the `options` of `function` that are not at their default."""
    changed = {}
    for name, value in options.items():
        default = list_options(function)[name].default
        if value is not None and (default is None or value != default):  # a frame cannot be compared with None
            changed[name] = value
    return changed


def check_keywords(function_name: str, given: Mapping[str, Any], known: Sequence[str]) -> None:
    """Refuse a misspelt keyword of a function that passes its `**options` on."""
    unknown = sorted(given.keys() - known)
    if unknown:
        raise TypeError(f"{function_name}() has no keyword {unknown[0]!r}. It takes: {', '.join(known)}.")


def _check_value(parameter: Parameter, value: Any) -> None:
    name, option = parameter.name, parameter.option
    if parameter.choices and value not in parameter.choices:
        raise NextlikeError(f"{name} cannot be {value!r}. Give {', '.join(parameter.choices)}.")
    if option.minimum == -math.inf and option.maximum == math.inf:
        return
    is_whole = parameter.type is int
    if isinstance(value, Integral if is_whole else Real) and option.minimum <= float(value) <= option.maximum:
        return
    kind = "a whole number " if is_whole else ""
    lower = f"from {option.minimum:,} " if option.minimum > -math.inf else "up "
    upper = f"to {option.maximum:,}" if option.maximum < math.inf else ""
    limits = f"{kind}{lower}{upper}".strip()
    raise NextlikeError(f"{name} must be {limits}, not {value!r}.")
