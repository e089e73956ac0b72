"""The library, the command line and HTTP take their options from one declaration."""

import inspect
from typing import Literal

import pytest
import typer
from fit_helpers import rich_fit
from pydantic import ValidationError
from server_helpers import serving

import nextlike
from nextlike import NextlikeError, Recommender
from nextlike.cli import app
from nextlike.cli.options import with_options_of
from nextlike.options import Share, Table, collect_options, list_options
from nextlike.server import messages

FUNCTIONS = {
    **{name: getattr(nextlike, name) for name in ("fit", "compare", "tune", "backtest")},
    **{name: getattr(Recommender, name) for name in ("recommend", "predict", "evaluate", "similar", "explain")},
    **{name: getattr(Recommender, name) for name in ("audience", "update", "forget", "export")},
}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_every_keyword_is_an_option_of_its_command(command):
    shown = {each.name for each in typer.main.get_command(app).commands[command].params}
    declared = list_options(FUNCTIONS[command])
    assert {name for name, each in declared.items() if each.option.form != "python"} <= shown
    assert all(each.help for each in declared.values())


def test_keywords_are_real_parameters():
    for function in (nextlike.fit, Recommender.recommend):
        kinds = {each.kind for each in inspect.signature(function).parameters.values()}
        assert inspect.Parameter.VAR_KEYWORD not in kinds


def test_the_schema_has_the_choices_limits_and_defaults_and_no_path():
    fields = messages.Recommend.model_json_schema()["properties"]
    assert set(fields) == {"user", *list_options(Recommender.recommend)} - {"users", "events", "all", "sql"}
    assert (fields["seen"]["enum"], fields["seen"]["default"]) == (["auto", "exclude", "include", "only"], "auto")
    assert (fields["k"]["minimum"], fields["k"]["maximum"], fields["k"]["default"]) == (1, 1000, 10)
    assert (fields["tail"]["minimum"], fields["tail"]["maximum"]) == (0, 1)
    assert [each["type"] for each in fields["among"]["anyOf"]] == ["array", "null"]


def shuffle(how: Literal["gently", "fully"] = "gently", share: Share = 0.5, rules: Table | None = None):
    """A command that no interface has heard of.

    Args:
        how: The manner. This sentence is for Python only.
        share: How much.
        rules: A file.
    """
    return collect_options(shuffle, locals())


def test_one_declaration_reaches_all_three_interfaces(capsys):
    called = []
    program = typer.Typer(rich_markup_mode=None)
    program.command()(with_options_of(shuffle)(lambda **options: called.append(shuffle(**options))))
    program(["--how", "fully", "--rules", "a.toml"], standalone_mode=False)
    assert called == [{"how": "fully", "share": 0.5, "rules": "a.toml"}]
    program(["--help"], standalone_mode=False)
    assert "--how gently|fully The manner. [default: gently]" in " ".join(capsys.readouterr().out.split())

    request = messages.options_of(shuffle)
    assert request(how="fully").model_dump() == {"how": "fully", "share": 0.5}
    for wrong in ({"how": "badly"}, {"share": 2.0}):
        with pytest.raises(ValidationError):
            request(**wrong)
        with pytest.raises(NextlikeError, match=next(iter(wrong))):
            shuffle(**wrong)
    with pytest.raises(ValidationError):
        request(rules="a.toml")


def test_the_three_interfaces_give_the_same_list(cli, tmp_path):
    model = rich_fit()
    options = {"k": 4, "history": ["i01", "i02"], "seen": "include", "rank_by": "like", "tail": 0.5}
    expected = model.recommend(**options)["item"].tolist()
    assert expected != model.recommend(k=4, history=["i01", "i02"])["item"].tolist()
    model.save("m.nextlike")
    words = ["-k", 4, "--history", "i01,i02", "--seen", "include", "--rank-by", "like", "--tail", 0.5]
    assert cli("recommend", "m.nextlike", *words).csv()["item"].tolist() == expected
    (tmp_path / "served").mkdir()
    with serving(model, tmp_path / "served") as server:
        answer = server.http.post("/recommend", json=options).json()
    assert [each["item"] for each in answer["items"]] == expected
