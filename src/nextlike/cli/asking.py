"""The commands that question a fitted model. Each imports the library only when it runs."""

import csv
import json
import re
from itertools import chain
from typing import Annotated, Any

import typer

import nextlike
from nextlike.cli.options import AsJson, Count, History, ModelFile, Output, option


def _parse_history(history: str | None) -> Any:
    """Ids, split as a CSV row is so that a quoted one may hold a comma; or the JSON that the server takes."""
    if history is None:
        return None
    if re.match(r"""\s*(\[.*)?\{\s*["']""", history, re.DOTALL):
        try:
            return json.loads(history)
        except (ValueError, RecursionError) as error:
            example = '[{"item": 1, "rating": 5}, 260]'
            raise nextlike.NextlikeError(f"--history is not valid JSON ({error}). Write it as '{example}'.") from None
    return [each for row in csv.reader(history.splitlines(), skipinitialspace=True) for each in row if each.strip()]


def recommend(
    model: ModelFile,
    user: Annotated[list[str] | None, option(metavar="ID", help="A stored user. Repeat it for more.")] = None,
    more_users: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    history: History = None,
    events: Annotated[str | None, option(metavar="F", help="A log: recommend for its users, from it.")] = None,
    everyone: Annotated[bool, option("--all", help="Every stored user.")] = False,
    k: Count = 10,
    output: Output = None,
    among: Annotated[str | None, option(metavar="F", help="Only these items or pairs, if in stock.")] = None,
    exclude: Annotated[str | None, option(metavar="F", help="Never these items, or user-item pairs.")] = None,
    where: Annotated[
        list[str] | None, option(metavar="COLUMN=VALUE", help="Only such items. Also != < <= > >=, in quotes.")
    ] = None,
    seen: Annotated[str, option(metavar="auto|exclude|include|only", help="Items that the user has taken.")] = "auto",
    rank_by: Annotated[str, option(metavar="next|like|both", help="What to sort by.")] = "next",
    tail: Annotated[float, option(metavar="X", help="From 0 to 1: how far to favour rare items.")] = 0.0,
    as_json: AsJson = False,
) -> None:
    """List the next items for users, for a visitor, or for the users of a log."""
    from nextlike.cli.output import check_output, show
    from nextlike.training.process_group import join_processes

    if more_users and not user:
        raise nextlike.NextlikeError(f"Unexpected argument {more_users[0]}. For a user, write --user {more_users[0]}.")
    with join_processes() as processes:
        check_output(output if processes.leads else None, model, events, among, exclude)
        fitted = nextlike.load(model)
        processes.require_same(fitted.inspect(), "model")
        own = fitted.recommend_in_chunks(
            [*user, *(more_users or [])] if user else None,
            k,
            history=_parse_history(history),
            events=events,
            all=everyone,
            shard=(processes.rank, processes.size),
            among=among,
            exclude=exclude,
            where=where,
            seen=seen,
            rank_by=rank_by,
            tail=tail,
        )
        if processes.leads:
            show(processes.interleaved(own), output, as_json)
        else:
            list(processes.interleaved(own))


def predict(
    model: ModelFile,
    rows: Annotated[str, typer.Argument(metavar="ROWS", help="User-item pairs, or rows of a table.")],
    history: History = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Add the probability of a like to each row."""
    from nextlike.cli.output import check_output, show

    check_output(output, model, rows)
    fitted = nextlike.load(model)
    frames = fitted.predict_in_chunks(rows, history=_parse_history(history))
    first = next(frames)
    show(chain([first], frames), output, as_json, fitted.id_columns(first))


def evaluate(
    model: ModelFile,
    data: Annotated[str, typer.Argument(metavar="DATA", help="Later events, or more rows of a table.")],
    as_json: AsJson = False,
) -> None:
    """Judge the model on data that it has not seen, beside simple baselines."""
    from nextlike.cli.output import show_evaluation

    show_evaluation(nextlike.load(model).evaluate(data), as_json)


def similar(
    model: ModelFile,
    items: Annotated[list[str] | None, typer.Argument(metavar="[ITEM]...", help="Item ids.")] = None,
    item: Annotated[list[str] | None, option(metavar="ID", help="An item, as an option.")] = None,
    k: Count = 10,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """List the items nearest to each item."""
    from nextlike.cli.output import check_output, show

    if not (asked := [*(item or []), *(items or [])]):
        raise nextlike.NextlikeError(f"Name an item: nextlike similar {model} ITEM")
    check_output(output, model)
    show([nextlike.load(model).similar(asked, k)], output, as_json)


def explain(
    model: ModelFile,
    item: Annotated[str, option(metavar="ID", help="The item whose score to explain.")],
    user: Annotated[str | None, option(metavar="ID", help="A stored user.")] = None,
    history: History = None,
    k: Count = 5,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Name the history items whose removal lowers an item's score most."""
    from nextlike.cli.output import check_output, show

    check_output(output, model)
    show([nextlike.load(model).explain(user, item, k, history=_parse_history(history))], output, as_json)


def inspect(model: ModelFile, as_json: AsJson = False) -> None:
    """Show what a model is, what it guessed, how it did and what it holds."""
    from nextlike.cli.output import show_inspection, show_json

    (show_json if as_json else show_inspection)(nextlike.load(model).inspect())
