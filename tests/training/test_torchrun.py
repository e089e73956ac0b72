"""Real jobs of two processes under torchrun: on one machine, and as two machines on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, ITEMS, START, clean, default_fit

import nextlike
from nextlike.storage.model_file import read_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds a worker through /proc")

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
FIT = ["-m", "nextlike", "fit", CLEAN, "-o", "model", "--split", "last:2", "--json"]
FIT += ["--set", "epochs=12", "--set", "patience=12"]


def launched(folder, *words, port=None):
    if port is None:
        port = free_port()
    folder.mkdir(exist_ok=True)
    command = map(str, [*TORCHRUN, "--master-addr", "127.0.0.1", "--master-port", port, *words])
    return subprocess.Popen(
        list(command), cwd=folder, env=LOOPBACK, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def finished(job, code=0):
    try:
        out, err = job.communicate(timeout=240)
    finally:
        job.terminate()
    assert job.returncode == code, err
    return out, err


def two_machines(folder, first, second):
    port = free_port()
    return [
        launched(folder / str(rank), "--nnodes", 2, "--node-rank", rank, *words, port=port)
        for rank, words in enumerate((first, second))
    ]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    return folder, [finished(job) for job in two_machines(folder, FIT, FIT)]


def test_two_machines_make_one_model_as_good_as_one_process_does(unbroken):
    folder, [(out, err), (others_out, others_err)] = unbroken
    assert [file.relative_to(folder) for file in folder.glob("*/*")] == [Path("0/model")]
    assert (others_out, "split" in others_err, err.count("last:2")) == ("", False, 1)
    figures, alone = json.loads(out)["test"], default_fit().evaluation["test"]
    for metric in ("ndcg@10", "auc"):
        assert figures[metric] == pytest.approx(alone[metric], abs=0.06)
    assert nextlike.load(folder / "0/model").inspect()["training"]["processes"] == 2


def test_a_killed_worker_resumes_from_the_checkpoint(unbroken, tmp_path):
    job = launched(tmp_path, "--nproc-per-node", 2, "--max-restarts", 1, *FIT)
    while not (tmp_path / "model.checkpoint").exists():
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.005)
    workers = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    os.kill(int(workers[-1]), signal.SIGKILL)
    assert "resuming after epoch" in finished(job)[1]
    assert [file.name for file in tmp_path.iterdir()] == ["model"]
    np.testing.assert_equal(read_model(tmp_path / "model")[1], read_model(unbroken[0] / "0/model")[1])


def test_sigterm_to_one_machine_keeps_the_best_model_and_the_checkpoint(tmp_path):
    words = [*FIT, "--set", "epochs=500", "--set", "patience=500"]
    first, second = two_machines(tmp_path, words, words)
    while not (tmp_path / "0/model.checkpoint").exists():
        assert first.poll() is None, first.stderr.read()
        time.sleep(0.005)
    second.terminate()
    assert "keeping the best model so far" in first.communicate(timeout=240)[1]
    second.communicate(timeout=240)
    assert nextlike.load(tmp_path / "0/model").evaluation["interrupted"]
    assert sorted(file.name for file in tmp_path.glob("*/*")) == ["model", "model.checkpoint"]


def test_a_machine_that_cannot_read_its_file_stops_the_other(tmp_path):
    first, second = two_machines(tmp_path, FIT, ["-m", "nextlike", "fit", "absent.csv"])
    assert "There is no file absent.csv" in finished(second, 1)[1]
    assert "cannot reach the others" in finished(first, 1)[1]


def test_every_process_of_a_program_gets_the_same_weights_unless_their_data_differ(tmp_path):
    (tmp_path / "job.py").write_text(f"""
import atexit, os, pathlib, pandas as pd, nextlike
atexit.register(lambda: print([each.read_text() for each in pathlib.Path("/proc/self/task").glob("*/comm")]))
rank, log = int(os.environ["RANK"]), pd.read_csv({str(CLEAN)!r})
for name in ("fatrec", "arfm", "din"):
    nextlike.fit(log, model=name, settings={{"epochs": 2}}, quiet=True).save(f"{{name}}-{{rank}}")
class Stop(nextlike.Callback):
    def on_epoch(self, epoch):
        print(f"rank {{rank}} stops")
        return True
stopped = nextlike.fit(log, model="fm", quiet=True, callbacks=[Stop()])
assert len(stopped.inspect()["training"]["losses"]) == 1
try:
    nextlike.fit(log[rank:], quiet=True)
except nextlike.NextlikeError as error:
    print(error)
""")
    out, err = finished(launched(tmp_path, "--nproc-per-node", 2, "job.py"))
    assert "Warning" not in err
    assert out.count("stops") == out.count("rank 0 stops") == 1  # the leader's callback stops both
    assert out.count("differ in their data") == 2
    assert out.count("[") == 2 and "gloo" not in out  # a thread of Gloo's that outlives Python may abort the process
    for name in ("fatrec", "arfm", "din"):
        np.testing.assert_equal(*(read_model(tmp_path / f"{name}-{rank}")[1] for rank in range(2)))


def test_two_processes_write_the_lists_that_one_does(tmp_path, cli):
    rng, events = np.random.default_rng(0), 15_000
    crowd = pd.DataFrame({"user_id": np.arange(events) // 3, "item_id": rng.choice(ITEMS, events)})
    log = pd.concat([clean().drop(columns="rating"), crowd.assign(timestamp=START + np.arange(events))])
    nextlike.fit(log, settings={"epochs": 1}, output=tmp_path / "model", quiet=True)
    words = ["recommend", "model", "--all", "-k", 3]
    finished(launched(tmp_path, "--nproc-per-node", 2, "-m", "nextlike", *words, "-o", "shared.csv"))
    cli(*words, "-o", "alone.csv")
    shared, alone = (pd.read_csv(tmp_path / name, dtype={"user": str}) for name in ("shared.csv", "alone.csv"))
    assert len(alone) == 3 * 5_040
    pd.testing.assert_frame_equal(shared, alone, atol=1e-5)
