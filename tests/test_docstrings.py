"""Everything public documents its arguments and shows an example."""

import ast
import inspect
import textwrap

import pytest

import nextlike
from nextlike.options import read_argument_docs
from nextlike.sklearn import NextlikeClassifier

TOP_LEVEL = {name: getattr(nextlike, name) for name in nextlike.__all__} | {"NextlikeClassifier": NextlikeClassifier}
METHODS = {
    f"{name}.{member_name}": member
    for name, owner in TOP_LEVEL.items()
    if inspect.isclass(owner)
    for member_name, member in vars(owner).items()
    if not member_name.startswith("_") and inspect.isfunction(member) and member.__module__.startswith("nextlike")
}
FUNCTIONS = {name: each for name, each in TOP_LEVEL.items() if inspect.isfunction(each)} | METHODS
# The methods of a result or a callback are shown in the example of their class.
WITH_EXAMPLES = TOP_LEVEL | {name: each for name, each in METHODS.items() if name.startswith("Recommender.")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_described(name):
    function = FUNCTIONS[name]
    assert inspect.getdoc(function)
    assert list(read_argument_docs(function)) == [
        each for each in inspect.signature(function).parameters if each != "self"
    ]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_there_is_an_example_in_valid_python(name):
    example = inspect.getdoc(WITH_EXAMPLES[name]).partition("\nExample:\n")[2]
    assert ast.parse(textwrap.dedent(example)).body


def test_the_version_is_the_one_that_the_command_prints(cli):
    assert cli("--version").out == f"nextlike {nextlike.__version__}\n"
