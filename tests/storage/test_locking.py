"""Several writers of one model file: real processes and threads."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time

import pytest
from fit_helpers import CLEAN, clean, quick_fit

import nextlike
from nextlike.storage.locking import locked

WAITING = "waiting for another update, forget or fit of"


@pytest.fixture
def file(tmp_path):
    quick_fit(clean().query("user_id != 'u02'"), "popular", output=tmp_path / "model")
    return tmp_path / "model"


def start_waiting(*words):
    """A command that has said that it waits for the lock."""
    process = subprocess.Popen([sys.executable, "-m", "nextlike", *words], stderr=subprocess.PIPE, text=True)
    assert WAITING in process.stderr.readline()
    return process


def test_a_forget_that_starts_while_a_fit_reads_applies_to_the_new_model(file, monkeypatch):
    from nextlike.api import preparing

    others = []

    def read_slowly(*arguments, read=preparing.read_for):
        others.append(start_waiting("forget", file, "--user", "u01"))
        return read(*arguments)

    monkeypatch.setattr(preparing, "read_for", read_slowly)
    quick_fit(CLEAN, "popular", output=file)
    said = others[0].communicate()[1]
    assert others[0].returncode == 0, said
    assert nextlike.load(file).stored_users(["u01", "u02"]) == [None, "u02"]
    assert list(file.parent.iterdir()) == [file]


def test_a_fit_waits_for_an_update_and_only_then_reads_its_data(file):
    log = file.with_name("log.csv")
    with nextlike.editing(file) as model:
        process = start_waiting("fit", log, "-o", file, "--model", "popular", "-q")
        model.forget("u01")
        clean().to_csv(log, index=False)
    said = process.communicate()[1]
    assert process.returncode == 0, said
    assert nextlike.load(file).stored_users(["u02"]) == ["u02"]


@pytest.mark.parametrize("writer", ["fit", "save"])
def test_another_thread_waits_and_the_wait_is_not_of_its_minutes(file, writer, caplog, monkeypatch):
    model = quick_fit(CLEAN, "popular")
    writers = {"fit": lambda: quick_fit(CLEAN, epochs=2, output=file, minutes=30), "save": lambda: model.save(file)}
    other = threading.Thread(target=writers[writer])
    with nextlike.editing(file):
        other.start()
        while other.is_alive() and WAITING not in caplog.text:
            other.join(0.01)
        assert other.is_alive()
        monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + 3600)
    other.join()
    written = nextlike.load(file)
    assert written.stored_users(["u02"]) == ["u02"]
    assert not written.inspect()["training"]["cut_short"]


def test_the_holder_may_save_and_fit_under_any_name_of_the_file_and_still_holds_it(file):
    link = file.with_name("link")
    link.symlink_to(file)
    with nextlike.editing(file) as model:
        model.save(link)
        quick_fit(CLEAN, "popular", output=file)
        process = start_waiting("forget", link, "--user", "u02")
    process.communicate()
    assert (process.returncode, nextlike.load(file).stored_users(["u01", "u02"])) == (0, ["u01", None])


def test_a_forget_waits_for_the_first_fit_of_a_file_and_another_fit_takes_another_name(tmp_path, cli):
    with locked("clean.nextlike", print):
        process = start_waiting("forget", "clean.nextlike", "--user", "u01")
        assert "Saved clean-2.nextlike" in cli("fit", CLEAN, "--model", "popular").err
        quick_fit(CLEAN, "popular", output="clean.nextlike")
    process.communicate()
    assert (process.returncode, nextlike.load("clean.nextlike").stored_users(["u01"])) == (0, [None])


def test_a_dry_run_takes_no_lock(file):
    command = [sys.executable, "-m", "nextlike", "fit", CLEAN, "-o", file, "--dry-run"]
    with nextlike.editing(file):
        subprocess.run(command, capture_output=True, check=True, timeout=240)


def test_long_names_that_begin_alike_have_a_lock_each(tmp_path):
    with locked(tmp_path / f"{'m' * 200}1", print), locked(tmp_path / f"{'m' * 200}2", print):
        assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_contending_processes_never_hold_it_together(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count():
        for _ in range(100):
            with locked(counter, lambda text: None):
                number = int(counter.read_text())
                time.sleep(0.0005)
                counter.write_text(str(number + 1))

    processes = [multiprocessing.get_context("fork").Process(target=count) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert (counter.read_text(), list(tmp_path.iterdir())) == ("400", [counter])
