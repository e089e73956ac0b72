"""What torchrun tells the processes that it starts."""

import os


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_follower() -> bool:
    """Only the first process of a job prints and writes."""
    return is_launched() and os.environ["RANK"] != "0"


def local_rank() -> int:
    """This process's number on its machine."""
    return int(os.environ["LOCAL_RANK"])


def processes() -> int:
    return int(os.environ["WORLD_SIZE"]) if is_launched() else 1


def may_be_restarted() -> bool:
    """The count of restarts cannot say whether this is one: a machine counts only its own processes' deaths."""
    return is_launched() and os.environ["TORCHELASTIC_MAX_RESTARTS"] != "0"
