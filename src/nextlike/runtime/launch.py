"""What torchrun tells the processes that it starts."""

import os


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_follower() -> bool:
    """Whether this is any but the first process of a job. Only the first prints and writes."""
    return is_launched() and os.environ["RANK"] != "0"


def local_rank() -> int:
    """This process's number on its machine."""
    return int(os.environ["LOCAL_RANK"])


def processes() -> int:
    return int(os.environ["WORLD_SIZE"]) if is_launched() else 1


def may_be_restarted() -> bool:
    """Whether torchrun may restart the job. The restart count is no guide, as each machine keeps its own."""
    return is_launched() and os.environ["TORCHELASTIC_MAX_RESTARTS"] != "0"
