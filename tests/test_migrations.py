"""What older files lack is given by a migration, never by today's defaults."""

from pathlib import Path

import pytest

from nextlike.io.model_file import read_model
from nextlike.models import model_named
from nextlike.settings import declared

FILES = sorted((Path(__file__).parent / "released").glob("format*/*.nextlike"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_released_file_gets_every_setting_from_itself_or_a_migration(file):
    description, _ = read_model(file)
    kind = model_named(description["evaluation"]["model"])
    names = {each.name for each in declared(kind.Settings)}
    assert set(description["ranker"]["settings"]) == names, "give the old value in io/migrations.py"
