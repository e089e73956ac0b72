"""Run a peer's script in its own environment, and keep its raw answer."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from environments import python_of
from harness import run_peer


def results_folder(asked: Namespace) -> Path:
    return asked.out / "versus"


def answer_of(asked: Namespace, script: str, case: str, **frames: pd.DataFrame) -> dict[str, Any]:
    """A script's name starts with its environment's."""
    kept = results_folder(asked) / f"{script}-{case}-threads{asked.threads}.json"
    if not (asked.reuse and kept.exists()):
        answer = run_peer(python_of(script.partition("_")[0], asked.peers), script, **frames)
        kept.write_text(json.dumps(answer) + "\n")
    return json.loads(kept.read_text())
