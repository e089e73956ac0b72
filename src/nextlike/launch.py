"""What torchrun tells the processes that it starts."""

import os


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_follower() -> bool:
    """Only the first process of a job prints and writes."""
    return is_launched() and os.environ["RANK"] != "0"


def restarts() -> int:
    """How often torchrun has started the job again, after one of its processes died."""
    return int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
