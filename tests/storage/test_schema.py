"""The declared format: what it refuses, how it may grow, and its page. Run this file to rewrite docs/format.md."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from fit_helpers import rich_fit

import nextlike
from nextlike.storage.model_file import read_model, write_model
from nextlike.storage.schema import MODEL_FILE
from nextlike.storage.stored_types import REQUIRED, Json, Key, NumericArray, OneOf, Record, SchemaError, pack, unpack

PAGE = Path(__file__).parents[2] / "docs/format.md"
TABLES_START = "## Records\n"
REQUIRED_KEYS = Path(__file__).with_name("format2_required_keys.json")


def find_records(stored_type, found):
    """All records under `stored_type`, each once, outermost first."""
    if isinstance(stored_type, Record) and stored_type not in found:
        found.append(stored_type)
        for key in stored_type.keys:
            find_records(key.type, found)
    elif isinstance(stored_type, OneOf):
        for record in stored_type.records:
            find_records(record, found)
    elif hasattr(stored_type, "inner"):
        find_records(stored_type.inner, found)
    return found


def describe_key(key):
    meaning = key.meaning
    if key.older is not REQUIRED:
        older = "empty" if isinstance(key.older, np.ndarray) else f"`{json.dumps(key.older)}`"
        meaning += f" If absent: {older}."
    stored_type = str(key.type).replace(" | None", ", or null").replace(" | ", " or ")
    return f"| `{key.name}` | `{stored_type}` | {meaning} |"


def render_page():
    lines = []
    for record in find_records(MODEL_FILE, []):
        lines += ["", f"### {record.name}", "", "| Key | Type | Meaning |", "|---|---|---|"]
        lines += map(describe_key, record.keys)
    introduction = PAGE.read_text().partition(TABLES_START)[0]
    return introduction + TABLES_START + "\n".join(lines) + "\n"


def list_required_keys():
    records = find_records(MODEL_FILE, [])
    return {record.name: " ".join(key.name for key in record.keys if key.older is REQUIRED) for record in records}


def test_the_page_describes_todays_schema():
    assert PAGE.read_text() == render_page(), "run PYTHONPATH=tests python tests/storage/test_schema.py"


def test_the_format_keeps_its_keys_and_a_new_one_has_a_value_for_older_files():
    today = list_required_keys()
    for record, keys in json.loads(REQUIRED_KEYS.read_text()).items():
        assert set(today[record].split()) == set(keys.split()), "a new Key needs `older=`; other changes, a migration"


@dataclass
class Before:
    size: int


@dataclass
class After:
    width: int
    weights: object = "today's default"


def test_a_field_that_is_not_declared_is_an_error():
    with pytest.raises(TypeError, match=r"weights.*older="):
        Record("thing", After, Key("size", Json(int), "", attribute="width"))


def test_a_file_outlives_a_renamed_field_and_an_added_one():
    before = Record("thing", Before, Key("size", Json(int), ""))
    weights = Key("weights", NumericArray("float", "rows"), "", older=np.zeros(0))
    after = Record("thing", After, Key("size", Json(int), "", attribute="width"), weights)
    old = unpack(after, *pack(before, Before(3)))
    assert (old.width, old.weights.shape) == (3, (0,))
    description, arrays = pack(after, After(3, np.ones(2)))
    assert (description, unpack(after, description, arrays).weights.tolist()) == ({"size": 3}, [1, 1])


def test_a_value_that_could_not_be_read_back_is_not_written():
    with pytest.raises(SchemaError, match="size is not of the type int"):
        pack(Record("thing", Before, Key("size", Json(int), "")), Before("3"))


@pytest.fixture
def file(tmp_path):
    rich_fit().save(tmp_path / "model")
    return tmp_path / "model"


GONE = object()


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        ("ranker.sizes.items", GONE, "is missing"),
        ("ranker.sizes.items", "32", "is not of the type int"),
        ("ranker.sizes.items", True, "is not of the type int"),
        ("ranker.calibration", [1.0], "is not of the type tuple[float, float]"),
        ("ranker.settings.width", GONE, "is missing"),
        ("evaluation.model", GONE, "is missing"),
        ("preprocessor.schema.roles.time", [1], "is not of the type list[str]"),
        ("preprocessor.schema.roles.novelty", 1, "is unknown"),
        ("preprocessor.schema.rule", {"kind": "novelty"}, "is of the unknown kind"),
        ("preprocessor.schema.clock", [], "is not of the type dict"),
    ],
)
def test_a_description_that_does_not_fit_is_refused_by_its_key(cli, file, path, value, problem):
    description, arrays = read_model(file)
    *parents, name = path.split(".")
    entries = description
    for parent in parents:
        entries = entries[parent]
    entries[name] = value
    if value is GONE:
        del entries[name]
    write_model(file, description, arrays)
    assert f"{path} {problem}" in cli("inspect", file).refusal()


@pytest.mark.parametrize(
    ("name", "array", "problem"),
    [
        ("histories.events.item", GONE, "histories.events.item is missing"),
        ("histories.events.item", np.zeros(3), "histories.events.item is not of the type int array"),
        ("statistics.typical", np.zeros((3, 1)), "statistics.typical is not of the type float array"),
        ("preprocessor.items.texts.offsets", np.array([0, 10**6]), "preprocessor.items.texts is not valid text"),
        ("network.prior", GONE, "network.prior is missing"),
        ("network.prior", np.zeros(1), "network.prior has the shape (1,)"),
        ("network.novelty", np.zeros(1), "network.novelty is unknown"),
        ("novelty", np.zeros(1), "novelty is unknown"),
    ],
)
def test_an_array_that_does_not_fit_is_refused_by_its_name(cli, file, name, array, problem):
    description, arrays = read_model(file)
    arrays[name] = array
    write_model(file, description, {name: array for name, array in arrays.items() if array is not GONE})
    assert problem in cli("inspect", file).refusal()


def test_format_1_gets_the_declared_values_of_later_keys(tmp_path):
    nextlike.load(Path(__file__).parents[1] / "released/format1/shop.nextlike").save(tmp_path / "model")
    schema = read_model(tmp_path / "model")[0]["preprocessor"]["schema"]
    assert {"line": None, "status": [], "personal": []}.items() <= schema["roles"].items()
    assert schema["one_rating_a_pair"] is False


if __name__ == "__main__":
    PAGE.write_text(render_page())
