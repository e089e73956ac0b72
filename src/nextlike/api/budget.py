"""The time that `--minutes` gives, and the speed of the machine. With the data's shape, they decide the plan."""

import os
from typing import NamedTuple

from nextlike.runtime import launch
from nextlike.runtime.command_line import is_running_command
from nextlike.storage.checkpoint_path import name_checkpoint
from nextlike.storage.model_file import read_model

COMMAND_SECONDS = 3.0  # to start Python, import PyTorch and shut down

# Speed grows as a power of the threads. The gain from a second is measured; those from more, and from a GPU, are not.
STEP_EXPONENT, MOST_STEP_THREADS = 0.65, 8
OTHER_EXPONENT, MOST_OTHER_THREADS = 0.55, 4
PROCESS_EXPONENT = 0.5
GPU_STEP_SPEED = 6.0


class Budget(NamedTuple):
    """Speeds are relative to one core of a laptop."""

    minutes: float
    start_seconds: float = 0.0
    step_speed: float = 1.0  # of training
    other_speed: float = 1.0  # of counting and ranking


def choose_budget(
    minutes: float | None, device: object, output: str | os.PathLike[str] | None, *, resume: bool
) -> Budget | None:
    """The budget to plan for. A fit that resumes takes that of its checkpoint, and so has the same plan anywhere."""
    if output is not None and (resume or launch.may_be_restarted()) and name_checkpoint(output).exists():
        description, _ = read_model(name_checkpoint(output))
        stored = Budget(**description["budget"]) if description.get("budget") else None
        if resume or (stored is not None and stored.minutes == minutes):
            return stored
    return None if minutes is None else _measure_machine(minutes, wants_cpu=device == "cpu")


def _measure_machine(minutes: float, *, wants_cpu: bool) -> Budget:
    import torch  # a dry run without --minutes does not need it

    from nextlike.api.isolation import use_own_state

    with use_own_state():
        threads = torch.get_num_threads()
    step_speed = min(threads, MOST_STEP_THREADS) ** STEP_EXPONENT
    if not wants_cpu and torch.cuda.is_available():
        step_speed = GPU_STEP_SPEED
    return Budget(
        minutes=minutes,
        start_seconds=COMMAND_SECONDS if is_running_command() else 0.0,
        step_speed=step_speed * launch.processes() ** PROCESS_EXPONENT,
        other_speed=min(threads, MOST_OTHER_THREADS) ** OTHER_EXPONENT,
    )
