"""Run a peer's script in its own environment, and keep its raw answer."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from environments import install_peer
from harness import run_peer


def results_folder(args: Namespace) -> Path:
    return args.out / "versus"


def ask_peer(args: Namespace, script: str, case: str, **frames: pd.DataFrame) -> dict[str, Any]:
    """A script's name starts with its environment's."""
    kept = results_folder(args) / f"{script}-{case}-threads{args.threads}.json"
    if not (args.reuse and kept.exists()):
        answer = run_peer(install_peer(script.partition("_")[0], args.peers), script, **frames)
        kept.write_text(json.dumps(answer) + "\n")
    return json.loads(kept.read_text())
