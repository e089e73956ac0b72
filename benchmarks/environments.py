"""Each peer in an environment of its own, made on first use. Their pins clash with ours and with each other's."""

import subprocess
import sys
from pathlib import Path

TORCH = "torch==2.13.0"
# For each environment: what to install, and what to add without its dependencies, which pin old ray and keras.
PACKAGES = {
    "rectools": ([TORCH, "rectools[torch]==0.19.0", "numpy<2"], []),
    "recbole": (
        [TORCH, "numpy<2", "pandas<3", "scipy", "scikit-learn", "pyyaml", "tqdm", "tensorboard"]
        + ["colorlog", "colorama", "texttable", "tabulate", "thop", "psutil"],
        ["recbole==1.2.1"],
    ),
    "deepctr": ([TORCH, "numpy<2", "pandas<3", "scikit-learn", "tqdm", "requests"], ["deepctr-torch==0.3.0"]),
    "fuxictr": (
        [TORCH, "numpy<2", "pandas<3", "scikit-learn", "pyyaml", "h5py", "tqdm", "pyarrow", "polars"],
        ["fuxictr", "keras_preprocessing"],
    ),
    "catboost": (["catboost"], []),
    "lightgbm": (["lightgbm", "pandas"], []),
    "implicit": (["implicit", "pandas"], []),
}


def python_of(peer: str, folder: Path) -> Path:
    home, wanted = folder.resolve() / peer, repr(PACKAGES[peer])
    python, stamp = home / "bin/python", home / "installed"
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {peer} into {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
        whole, bare = PACKAGES[peer]
        subprocess.run([*pip, *whole], check=True)
        if bare:
            subprocess.run([*pip, "--no-deps", *bare], check=True)
        stamp.write_text(wanted)
    return python
