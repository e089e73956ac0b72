"""Files that several accounts share. Only root can act as another, so anybody else skips these."""

import os
import shutil
import stat
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from fit_helpers import CLEAN, quick_fit

import nextlike
from nextlike.export.folder import FORMAT_KEY, MANIFEST, replacing_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")

SERVICE, COLLEAGUE, TEAM = 4101, 4102, 4200


@contextmanager
def acting_as(user):
    groups, group_ids = os.getgroups(), os.getresgid()
    os.setgroups([TEAM])
    os.setresgid(user, user, 0)
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(*group_ids)
        os.setgroups(groups)


def give(path, mode, user=SERVICE):
    os.chown(path, user, TEAM)
    Path(path).chmod(mode)


def access(path):
    status = Path(path).stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.fixture(autouse=True)
def folder(cli, monkeypatch):
    """The service's folder and model. Others cannot enter pytest's own, and perhaps not Python's."""
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    monkeypatch.chdir(folder)
    quick_fit(CLEAN, "popular", output="model")
    cli("forget", "model", "--user", "u40")  # imports all that the tests need
    cli("inspect", "absent")
    give(folder, 0o770)
    give("model", 0o640)
    yield folder
    shutil.rmtree(folder)


def test_after_sudo_the_service_still_owns_and_changes_its_model(cli):
    assert cli("forget", "model", "--user", "u01").code == 0
    assert cli("fit", CLEAN, "--model", "popular", "-o", "model").code == 0
    assert access("model") == (SERVICE, TEAM, 0o640)
    with acting_as(SERVICE):
        assert cli("forget", "model", "--user", "u02").code == 0
    assert access("model") == (SERVICE, TEAM, 0o640)


def test_what_a_killed_sudo_leaves_locks_nobody_out(cli, folder):
    killed = """
import os
from nextlike.storage.locking import locked
from nextlike.sources.writing import replacing
os.umask(0o077)
with locked("model", print), replacing("model") as temporary:
    temporary.write_text("half")
    os._exit(9)
"""
    subprocess.run([sys.executable, "-c", killed])
    assert len(list(folder.iterdir())) == 3
    with acting_as(SERVICE):
        assert cli("forget", "model", "--user", "u02").code == 0
    assert list(folder.iterdir()) == [folder / "model"]


def test_the_checkpoint_of_a_stopped_sudo_fit_is_the_services(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(nextlike.Recommender, "save", stop)
    with pytest.raises(KeyboardInterrupt):
        quick_fit(CLEAN, output="model")
    assert access("model.checkpoint") == (SERVICE, TEAM, 0o640)


def test_a_colleague_keeps_the_group_and_is_told_of_the_new_owner(cli):
    give("model", 0o660)
    with acting_as(COLLEAGUE):
        assert "cannot give files away" in cli("forget", "model", "--user", "u01").err
    assert access("model") == (COLLEAGUE, TEAM, 0o660)
    with acting_as(SERVICE):
        assert cli("forget", "model", "--user", "u02").code == 0


def test_a_table_and_an_export_keep_theirs(cli):
    def export():
        with replacing_folder("export") as new:
            (new / MANIFEST).write_text(f'{{"{FORMAT_KEY}": 1, "files": ["{MANIFEST}"]}}')

    export()
    Path("lists.csv").touch()
    modes = {"lists.csv": 0o600, "export": 0o750, f"export/{MANIFEST}": 0o640}
    for name, mode in modes.items():
        give(name, mode)
    export()
    assert cli("recommend", "model", "--all", "-o", "lists.csv").code == 0
    assert {name: access(name) for name in modes} == {name: (SERVICE, TEAM, mode) for name, mode in modes.items()}


def test_an_access_control_list_is_kept(cli):
    # What `setfacl -m u:COLLEAGUE:r` stores on a file of mode 600: owner, named user, group, mask, others.
    entries = [(1, 6, -1), (2, 4, COLLEAGUE), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    stored = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr("model", "system.posix_acl_access", stored)
    except OSError:
        pytest.skip("this disk has no access control lists")
    assert cli("forget", "model", "--user", "u01").code == 0
    assert os.getxattr("model", "system.posix_acl_access") == stored


@pytest.mark.parametrize("words", [["inspect", "model"], ["forget", "model", "--user", "u01"]])
def test_a_refusal_names_the_permissions(cli, words):
    give("model", 0o600, user=COLLEAGUE)
    with acting_as(SERVICE):
        said = cli(*words).refusal()
    assert said.startswith("No permission to read model") and "-rw-------" in said
