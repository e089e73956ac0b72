"""Each peer in an environment of its own, made on first use. Their pins clash with ours and with each other's."""

import subprocess
import sys
from pathlib import Path

TORCH = "torch==2.13.0"
# For each environment: what to install, and what to add without its dependencies, whose pins are too old or too heavy.
PACKAGES = {
    "rectools": ([TORCH, "rectools[torch]==0.19.0", "numpy<2"], []),
    "recbole": (
        [
            TORCH,
            "numpy<2",
            "pandas<3",
            "scipy",
            "scikit-learn",
            "pyyaml",
            "tqdm",
            "tensorboard",
            "colorlog",
            "colorama",
            "texttable",
            "tabulate",
            "thop",
            "psutil",
        ],
        ["recbole==1.2.1"],
    ),
    "deepctr": (
        [TORCH, "numpy<2", "pandas<3", "scikit-learn", "tqdm", "requests", "packaging"],
        ["deepctr-torch==0.3.0"],
    ),
    "fuxictr": (
        [TORCH, "numpy>=2", "pandas<3", "scikit-learn", "pyyaml", "h5py", "tqdm", "pyarrow", "polars", "ray"],
        ["fuxictr==2.3.10", "keras_preprocessing==1.1.2"],
    ),
    "catboost": (["catboost==1.2.10"], []),
    "lightgbm": (["lightgbm", "pandas"], []),
    "implicit": (["implicit==0.7.3", "pandas"], []),
}
FUXICTR = "https://github.com/reczoo/FuxiCTR", "0245987fdc1d43c36164ea496a02324885a8557a"  # version 2.3.10


def install_peer(peer: str, folder: Path) -> Path:
    """Return the Python of the peer's environment, which is made if it is missing or out of date."""
    home = folder.resolve() / peer
    python = home / "bin/python"
    stamp = home / "installed"
    wanted = repr(PACKAGES[peer])
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {peer} into {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
        with_dependencies, without_dependencies = PACKAGES[peer]
        subprocess.run([*pip, *with_dependencies], check=True)
        if without_dependencies:
            subprocess.run([*pip, "--no-deps", *without_dependencies], check=True)
        stamp.write_text(wanted)
    return python


def fetch_fuxictr_zoo(folder: Path) -> Path:
    """FuxiCTR's wheel has its layers and its training loop. The models are only in its repository."""
    home = folder.resolve() / "fuxictr-repository"
    if not (home / "model_zoo").exists():
        print(f"Cloning FuxiCTR into {home}", file=sys.stderr)
        subprocess.run(["git", "init", "--quiet", home], check=True)
        subprocess.run(["git", "fetch", "--quiet", "--depth=1", *FUXICTR], cwd=home, check=True)
        subprocess.run(["git", "checkout", "--quiet", "FETCH_HEAD"], cwd=home, check=True)
    return home / "model_zoo"
