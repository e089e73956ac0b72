"""What reads, plans and describes does not import what trains."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from fit_helpers import CLEAN, default_fit, rich_fit, shop_fit

import nextlike

RELEASED = Path(__file__).parents[1] / "released" / "format1"
SCRIPT = """
import json, sys
from nextlike.cli import app
for words in json.loads(sys.argv[1]):
    app(words, standalone_mode=False)
    assert "torch" not in sys.modules, words
"""


def test_inspect_a_dry_run_and_the_list_of_models_do_not_import_pytorch(tmp_path):
    model, log = str(tmp_path / "model"), str(CLEAN)
    default_fit().save(model)
    commands = [
        ["inspect", model],
        ["fit", log, "--dry-run", "-o", model],
        ["fit", log, "--dry-run", "--model", "arfm"],
        ["models"],
        ["models", "bst"],
    ]
    ran = subprocess.run([sys.executable, "-c", SCRIPT, json.dumps(commands)], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("histories", [True, False])
@pytest.mark.parametrize("fit", [rich_fit, shop_fit])
def test_the_command_shows_what_the_loaded_model_does(cli, tmp_path, fit, histories):
    fit().save(tmp_path / "model", histories=histories)
    shown = cli("inspect", tmp_path / "model", "--json").out
    assert shown == json.dumps(nextlike.load(tmp_path / "model").inspect()) + "\n"


@pytest.mark.parametrize("name", ["ensemble", "table", "popular"])
def test_a_released_file_is_shown_alike_before_and_after_it_is_saved_again(cli, tmp_path, name):
    model = nextlike.load(RELEASED / f"{name}.nextlike")
    model.save(tmp_path / "model")
    for file in (RELEASED / f"{name}.nextlike", tmp_path / "model"):
        assert cli("inspect", file, "--json").out == json.dumps(model.inspect()) + "\n"
