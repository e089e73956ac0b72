import io
import json
import logging
import os
import shutil
import signal
import sys
from typing import NamedTuple

import pandas as pd
import pytest
import s3_server as s3_settings
from postgres_server import find_programs, running_postgres

from nextlike.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self) -> dict:
        """Fails unless standard output is exactly one object."""
        assert self.code == 0, self.err
        value = json.loads(self.out)
        assert isinstance(value, dict)
        return value

    def csv(self) -> pd.DataFrame:
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype={"user": str, "item": str, "query": str})

    def refusal(self) -> str:
        """The one message of a command that exits 2."""
        assert (self.code, self.out, self.err.count("error: ")) == (2, "", 1), self.err
        return self.err.partition("error: ")[2]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder. An exception that escapes fails the test."""
    monkeypatch.chdir(tmp_path)
    # As in a real process, where notes reach standard error because nobody handles them.
    monkeypatch.setattr(logging.getLogger("nextlike"), "handlers", [logging.lastResort])

    def run(*words: object) -> Result:
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["nextlike", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def heed_ctrl_c():
    """A shell's background job ignores SIGINT, and the tests may run as one."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH: apt-get install chromium")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture(scope="session")
def postgres_server():
    if not (programs := find_programs()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("initdb is not found: apt-get install postgresql")
    with running_postgres(programs) as server:
        yield server


@pytest.fixture
def postgres(postgres_server) -> str:
    """The URL of an empty database. It holds `postgres_server.PASSWORD`."""
    return postgres_server.empty_database()


@pytest.fixture(scope="session")
def s3_server():
    if not (weed := s3_settings.find_weed()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SeaweedFS's weed is not found: see .ci/run")
    with s3_settings.running_s3(weed) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path) -> str:
    """The URL of a new folder on a loopback server. None of the developer's own AWS settings apply."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.endpoint)
    monkeypatch.setenv("AWS_REGION", s3_settings.REGION)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3_settings.ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3_settings.SECRET_KEY)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return s3_server.name_folder()


def pytest_make_parametrize_id(val):
    """A compressed file holds the time of its making, and every worker must find the same test names."""
    return "bytes" if isinstance(val, bytes) else None
