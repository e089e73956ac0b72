"""The commands that query a fitted model. Each imports the heavy modules only when it runs."""

from itertools import chain
from typing import Annotated, Any

import typer

from nextlike.api.recommender import NOT_STEERING, Recommender, load
from nextlike.cli.data import LATER_DATA, PLACES, as_source
from nextlike.cli.options import AsJson, ModelFile, MoreUsers, Output, list_inputs, option, with_options_of
from nextlike.errors import NextlikeError


@with_options_of(Recommender.recommend)
def recommend(
    model: ModelFile, more_users: MoreUsers = None, *, output: Output = None, as_json: AsJson = False, **options: Any
) -> None:
    """List the next items for users, for a visitor, for the users of a log, or for carts."""
    from nextlike.cli.output import check_output, show
    from nextlike.training.process_group import join_processes

    if more_users and not options["users"]:
        raise NextlikeError(f"Unexpected argument {more_users[0]}. For a user, write --user {more_users[0]}.")
    if more_users:
        options["users"] = [*options["users"], *more_users]
    with join_processes() as processes:
        check_output(output if processes.is_leader else None, model, *list_inputs(Recommender.recommend, options))
        fitted = load(model)
        processes.require_same(fitted.inspect(), "model")
        own_frames = fitted.recommend_in_chunks(shard=(processes.rank, processes.size), **options)
        frames = processes.gather_interleaved(own_frames)
        if processes.is_leader:
            show(frames, output, as_json)
        else:
            list(frames)  # sends them to the first process


@with_options_of(Recommender.predict)
def predict(
    model: ModelFile,
    rows: Annotated[
        list[str], typer.Argument(metavar="ROWS...", help=f"User-item pairs, or rows of a table. {PLACES}")
    ],
    *,
    output: Output = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Add the probability of a like to each row."""
    from nextlike.cli.output import check_output, show

    check_output(output, model, *rows)
    fitted = load(model)
    frames = fitted.predict_in_chunks(as_source(rows), **options)
    first = next(frames)
    show(chain([first], frames), output, as_json, fitted.id_columns(first))


@with_options_of(Recommender.recommend, leave_out=NOT_STEERING)
@with_options_of(Recommender.evaluate)
def evaluate(
    model: ModelFile,
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help=LATER_DATA)],
    *,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Measure the model on data that it has not seen, beside simple baselines."""
    from nextlike.cli.output import show_evaluation

    show_evaluation(load(model).evaluate(as_source(data), **options), as_json)


@with_options_of(Recommender.similar)
def similar(
    model: ModelFile,
    items: Annotated[list[str] | None, typer.Argument(metavar="[ITEM]...", help="Item ids.")] = None,
    item: Annotated[list[str] | None, option(metavar="ID", help="An item, as an option.")] = None,
    *,
    output: Output = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """List the items nearest to each item."""
    from nextlike.cli.output import check_output, show

    queries = [*(item or []), *(items or [])]
    if not queries:
        raise NextlikeError(f"Name an item: nextlike similar {model} ITEM")
    check_output(output, model, *list_inputs(Recommender.similar, options))
    show([load(model).similar(queries, **options)], output, as_json)


@with_options_of(Recommender.explain)
def explain(model: ModelFile, *, output: Output = None, as_json: AsJson = False, **options: Any) -> None:
    """Name the history items whose removal lowers an item's score most."""
    from nextlike.cli.output import check_output, show

    if options["item"] is None:
        raise NextlikeError("Name the item to explain, with --item ID.")
    check_output(output, model, *list_inputs(Recommender.explain, options))
    show([load(model).explain(**options)], output, as_json)


@with_options_of(Recommender.audience)
def audience(model: ModelFile, *, output: Output = None, as_json: AsJson = False, **options: Any) -> None:
    """List the users likeliest to take an item, or to come back."""
    from nextlike.cli.output import check_output, show

    check_output(output, model)
    show([load(model).audience(**options)], output, as_json)


def inspect(model: ModelFile, as_json: AsJson = False) -> None:
    """Show what a model is, what it guessed, how it did and what it holds."""
    from nextlike.api.inspection import describe_file
    from nextlike.cli.output import show_inspection, show_json

    facts = describe_file(model)
    if as_json:
        show_json(facts)
    else:
        show_inspection(facts)
