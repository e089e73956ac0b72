"""A model file that a release saved opens whole, and answers as it did. `released/make.py` made the files."""

import json
from pathlib import Path

import pandas as pd
import pytest

import nextlike

FILES = sorted((Path(__file__).parents[1] / "released").glob("format*/*.nextlike"))
each_file = pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")


def recorded(file):
    return json.loads(file.with_suffix(".json").read_text())


def assert_answers_as_recorded(model, file):
    answers = recorded(file)["answers"]
    assert answers
    for each in answers:
        arguments = {key: pd.DataFrame(value) if key == "rows" else value for key, value in each["arguments"].items()}
        expected = pd.DataFrame(each["answer"])
        answer = getattr(model, each["method"])(**arguments)
        assert len(answer) == len(expected), each
        for column in expected:
            values = json.loads(answer[column].to_json(orient="values"))
            assert values == pytest.approx([row[column] for row in each["answer"]], abs=2e-4), (column, each)


def test_the_files_are_there():
    assert sum(file.parent.name == "format1" for file in FILES) == 28


@each_file
def test_it_answers_as_it_did(file):
    assert_answers_as_recorded(nextlike.load(file), file)


@each_file
def test_it_answers_the_same_once_saved_again(file, tmp_path):
    nextlike.load(file).save(tmp_path / "again.nextlike")
    assert_answers_as_recorded(nextlike.load(tmp_path / "again.nextlike"), file)


@each_file
def test_it_keeps_its_settings_guesses_and_figures(file):
    then, now = recorded(file)["inspect"], nextlike.load(file).inspect()
    assert then.pop("settings").items() <= now["settings"].items()
    for key in then.keys() - {"format", "privacy"}:
        assert json.loads(json.dumps(now[key])) == then[key], key


@each_file
def test_it_can_be_updated_once(file):
    model, later = nextlike.load(file), recorded(file)["later"]
    if later is None:
        with pytest.raises(nextlike.NextlikeError, match="saved without histories"):
            model.update(pd.DataFrame({"user_id": ["u01"], "item_id": ["i01"]}))
        return
    assert model.update(pd.DataFrame(later)).last_update["changed"]
    assert not model.update(pd.DataFrame(later)).last_update["changed"]
