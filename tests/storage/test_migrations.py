"""What older files lack is given by a migration, never by today's defaults."""

from pathlib import Path

import pytest
from fit_helpers import CLEAN

import nextlike
from nextlike.api import interruption
from nextlike.models import get_model_class
from nextlike.settings import list_settings
from nextlike.storage import model_file
from nextlike.storage.model_file import read_model

FILES = sorted((Path(__file__).parents[1] / "released").glob("format*/*.nextlike"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_released_file_gets_every_setting_from_itself_or_a_migration(file):
    description, _ = read_model(file)
    kind = get_model_class(description["evaluation"]["model"])
    required = {each.name for each in list_settings(kind.Settings) if each.metadata["older"] is None}
    assert required <= set(description["ranker"]["settings"]), "give the new setting `older=`"


def test_a_format_1_checkpoint_is_refused_if_asked_for_and_else_ignored(tmp_path, monkeypatch):
    def stop(*_):
        raise MemoryError

    options = {"output": tmp_path / "model", "settings": {"epochs": 1}, "quiet": True}
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 1)
        patch.setattr(interruption, "FORMAT_VERSION", 1)
        patch.setattr(nextlike.Recommender, "save", stop)
        with pytest.raises((MemoryError, nextlike.NextlikeError)):
            nextlike.fit(CLEAN, **options)
    with pytest.raises(nextlike.NextlikeError, match="version of nextlike"):
        nextlike.fit(CLEAN, resume=True, **options)
    assert len(nextlike.fit(CLEAN, **options).recommend("u01")) == 10
