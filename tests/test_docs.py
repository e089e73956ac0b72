"""The walkthroughs' scripts run, and the site builds with no broken link."""

import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import simulators
from fit_helpers import catalogue, clean

import nextlike

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a script of `examples` on these frames, given as files, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(script, *frames):
        files = [f"{number}.csv" for number in range(len(frames))]
        for frame, file in zip(frames, files, strict=True):
            frame.to_csv(file, index=False)
        monkeypatch.setattr(sys, "argv", [script, *files])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_shop(example):
    orders = simulators.shop(customers=15, items=20).log.sort_values("InvoiceDate")
    assert "precision@10" in example("shop.py", orders[:-100], orders[-150:])
    mail = pd.read_parquet("buy-it-again.parquet")
    assert mail["user"].nunique() == 15
    assert nextlike.load("shop.nextlike").stored_users(mail["user"][:1]) == [None]


def test_the_media_service(example):
    ratings = clean().assign(user_id=lambda log: log["user_id"].str[1:].astype(int))
    printed = example("media_service.py", ratings, catalogue().rename(columns={"genre": "genres"}))
    assert "For a visitor: Film " in printed


def test_the_researcher(example):
    log = clean().rename(columns={"user_id": "user", "item_id": "item", "timestamp": "time"})
    printed = example("research.py", log.drop(columns="rating"))
    assert float(printed.split()[1]) > 0.5  # ndcg@5 on the ring
    assert "Item vectors: (30, " in printed


def test_a_model_of_your_own(example, monkeypatch):
    monkeypatch.setattr("nextlike.specs.registry._registered", {})
    assert example("own_model.py").splitlines()[1].startswith("lstm ")


def test_the_site_builds_with_the_api_reference(tmp_path):
    build = subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", tmp_path], cwd=ROOT, capture_output=True)
    assert build.returncode == 0, build.stderr.decode()
    page = (tmp_path / "api" / "index.html").read_text(encoding="utf-8")
    assert all(f'id="nextlike.{name}"' in page for name in nextlike.__all__)
    assert "item_features" in page
