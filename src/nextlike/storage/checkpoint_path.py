"""Where a fit's checkpoint is kept."""

import os
from pathlib import Path

from nextlike.sources.paths import make_local_path


def name_checkpoint(output: str | os.PathLike[str]) -> Path:
    return Path(f"{make_local_path(output)}.checkpoint")
