"""Machines whose GPU cannot be used. Stand-ins raise what PyTorch raises there, so no GPU is needed."""

import pytest
import torch
from fit_helpers import CLEAN, DAY, clean, quick_fit

import nextlike
from nextlike import NextlikeError
from nextlike.training.device import choose_device

NO_KERNEL = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nand more")
OUT_OF_MEMORY = [
    torch.OutOfMemoryError("Tried to allocate 2.00 GiB."),
    torch.AcceleratorError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


def fit_on(device: str) -> nextlike.Recommender:
    return nextlike.fit(CLEAN, model="sasrec", settings={"epochs": 1, "device": device}, quiet=True)


def later_log():
    log = clean()
    return log.assign(timestamp=log.timestamp + 400 * DAY, item_id=log.item_id.to_numpy()[::-1]).head(60)


def raising(error: Exception):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.fixture
def card(monkeypatch):
    """One that the driver lists. Starting it fails the test."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for name in ("_lazy_init", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, raising(AssertionError("the GPU was touched")))


def run_kernels_with(monkeypatch, ones_on_gpu) -> None:
    ones = torch.ones
    monkeypatch.setattr(
        torch,
        "ones",
        lambda *args, **kwargs: ones_on_gpu() if kwargs.get("device") == "cuda" else ones(*args, **kwargs),
    )


def fail_on_moving_to_gpu(monkeypatch, error: Exception) -> None:
    """A card that passes the first check."""
    run_kernels_with(monkeypatch, lambda: torch.tensor(1.0))
    for name in ("current_device", "get_rng_state", "set_rng_state", "manual_seed"):
        monkeypatch.setattr(torch.cuda, name, lambda *args: 0)
    monkeypatch.setattr(torch.nn.Module, "to", raising(error))


def test_a_run_on_the_cpu_touches_no_gpu(card):
    assert fit_on("cpu").update(later_log()).last_update["trained"]


def test_an_old_driver_leaves_the_cpu(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # the card is still counted
    assert fit_on("auto").update(later_log()).last_update["trained"]
    with pytest.raises(NextlikeError, match="finds no GPU"):
        fit_on("cuda")


@pytest.mark.parametrize("error", [NO_KERNEL, OUT_OF_MEMORY[1], torch.cuda.DeferredCudaCallError("failed lazily")])
def test_a_card_that_runs_no_kernel_leaves_the_cpu(card, monkeypatch, caplog, error):
    run_kernels_with(monkeypatch, raising(error))
    cause = str(error).splitlines()[0]
    assert fit_on("auto").recommend(all=True).equals(fit_on("cpu").recommend(all=True))
    assert f"training on the CPU, because PyTorch cannot use the GPU ({cause})" in caplog.text
    with pytest.raises(NextlikeError, match=cause):
        fit_on("cuda")


def test_one_process_without_a_gpu_keeps_the_whole_job_on_the_cpu(card, monkeypatch):
    class TeamWithAFault:
        def reduce_max(self, number):
            return 1

    run_kernels_with(monkeypatch, lambda: torch.tensor(1.0))
    assert choose_device("auto").type == "cuda"
    assert choose_device("auto", TeamWithAFault()).type == "cpu"


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
@pytest.mark.parametrize(
    "command", [["fit", "-o", "m.nextlike"], ["compare", "--models", "sasrec"], ["tune", "--trials", 1]], ids=str
)
def test_running_out_of_gpu_memory_names_the_cure(card, monkeypatch, cli, command, error):
    fail_on_moving_to_gpu(monkeypatch, error)
    result = cli(command[0], CLEAN, *command[1:])
    assert result.code == 2
    assert "The GPU ran out of memory" in result.err
    assert "device=cpu" in result.err


def test_an_update_that_runs_out_of_gpu_memory_changes_nothing(request, monkeypatch):
    model = quick_fit(CLEAN, "sasrec")
    before = model.recommend(all=True)
    request.getfixturevalue("card")
    fail_on_moving_to_gpu(monkeypatch, OUT_OF_MEMORY[0])
    with pytest.raises(NextlikeError, match="The GPU ran out of memory"):
        model.update(later_log())
    assert model.recommend(all=True).equals(before)


def test_another_error_on_the_gpu_is_not_blamed_on_memory(card, monkeypatch):
    fail_on_moving_to_gpu(monkeypatch, RuntimeError("shapes cannot be multiplied"))
    with pytest.raises(RuntimeError, match="shapes"):
        fit_on("auto")
