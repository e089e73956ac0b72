"""Command-line options, built from the parameters of the library's functions."""

import csv
import functools
import inspect
import json
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from nextlike.errors import NextlikeError
from nextlike.options import Parameter, list_options

Command = Callable[..., None]


def option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
Output = Annotated[
    str | None, option("-o", "--output", metavar="F", help="Write a .csv, .parquet or .jsonl file, or URL?table=NAME.")
]
AsJson = Annotated[bool, option("--json", help="Print one JSON object.")]
MoreUsers = Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)]  # as in `--user 1 2 3`

REPEATED_FORMS = ("texts", "ids", "conditions", "settings")
FILE_FORMS = ("path", "rules", "items", "time")


def with_options_of(function: Callable[..., Any], leave_out: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the options of a library function, in place of its `**options`.

    The command gets their values as the library takes them. Parameters that it declares itself are kept.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        added = [
            parameter
            for name, parameter in list_options(function).items()
            if name not in own and name not in leave_out and parameter.option.form != "python"
        ]

        @functools.wraps(command)
        def run(**values: Any) -> None:
            for parameter in added:
                values[parameter.name] = _to_library_value(parameter, values[parameter.name])
            command(**values)

        first = [each for each in own.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        last = [each for each in own.values() if each.kind is each.KEYWORD_ONLY]
        vars(run)["__signature__"] = inspect.Signature([*first, *map(_to_typer_parameter, added), *last])
        return run

    return decorate


def _to_typer_parameter(parameter: Parameter) -> inspect.Parameter:
    declared, default, help_text = parameter.option, parameter.default, parameter.help
    flag = parameter.name.replace("_", "-")
    value_type: Any
    if default is True:
        value_type, default, flag = bool, False, f"no-{flag}"
        help_text = f"Do not {help_text[:1].lower()}{help_text[1:]}"
    elif declared.form in REPEATED_FORMS:
        value_type, default = list[str] | None, None
        help_text += " Repeat it for more."
    elif declared.form == "integer":
        value_type = int | None
    elif declared.form == "plain" and not parameter.choices:
        value_type = parameter.type | None if default is None else parameter.type
    else:  # the library checks the choices, so that a refusal reads the same everywhere
        value_type, default = str | None, default if isinstance(default, str) else None
    typer_option = typer.Option(
        *declared.flags or [f"--{flag}"],
        metavar="|".join(parameter.choices) or declared.metavar,
        help=help_text,
        show_default=bool(default),
    )
    annotation = Annotated[value_type, typer_option]
    return inspect.Parameter(parameter.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _to_library_value(parameter: Parameter, value: Any) -> Any:
    if parameter.default is True:
        return not value
    if value is None:
        return parameter.default
    if parameter.option.form == "history":
        return _parse_history(value)
    if parameter.option.form == "cart":
        return _split_ids(value)
    if parameter.option.form == "settings":
        return dict(map(_parse_setting, value))
    return value


def _parse_history(history: str) -> Any:
    """Ids, or the JSON that the server takes."""
    if re.match(r"""\s*(\[.*)?\{\s*["']""", history, re.DOTALL):
        try:
            return json.loads(history)
        except (ValueError, RecursionError) as error:
            example = '[{"item": 1, "rating": 5}, 260]'
            raise NextlikeError(f"--history is not valid JSON ({error}). Write it as '{example}'.") from None
    return _split_ids(history)


def _split_ids(ids: str) -> list[str]:
    """Split as a CSV row is, so that a quoted id may hold a comma."""
    rows = csv.reader(ids.splitlines(), skipinitialspace=True)
    return [item for row in rows for item in row if item.strip()]


def _parse_setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise NextlikeError(f"--set takes KEY=VALUE, such as width=128, not {text!r}.")
    return name, value


def list_inputs(function: Callable[..., Any], options: dict[str, Any]) -> list[str]:
    """The files that a command's options name, which its output must not replace."""
    declared = list_options(function)
    return [value for name, value in options.items() if value and declared[name].option.form in FILE_FORMS]
