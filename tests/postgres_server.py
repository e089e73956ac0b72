"""A real PostgreSQL server on loopback, for the tests and the benchmarks."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "hunter2-s3cret"


def find_programs() -> Path | None:
    """The folder of `initdb`. Debian keeps it off PATH."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(initdb).resolve().parent if initdb else None


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    def __init__(self, port: int) -> None:
        self.port = port
        self._numbers = itertools.count()

    def get_url(self, database: str = "postgres") -> str:
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def empty_database(self) -> str:
        """The URL of the server's own database, emptied. That is far quicker than making a new one."""
        import psycopg

        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
            connection.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
            own = "SELECT oid::regnamespace::text FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'"
            for (schema,) in connection.execute(own).fetchall():
                connection.execute(f"DROP SCHEMA {schema} CASCADE")
            connection.execute("CREATE SCHEMA public")
        return self.get_url()

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        import psycopg

        name = f"db{next(self._numbers)}"
        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)


@contextmanager
def running_postgres(programs: Path) -> Iterator[PostgresServer]:
    """Start a server whose superuser `shop` needs `PASSWORD`, and remove it afterwards."""
    with tempfile.TemporaryDirectory(prefix="nextlike-postgres") as folder:
        account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            account = {"user": "nobody", "extra_groups": []}
            shutil.chown(folder, user="nobody")

        def run(program: str, *arguments: str) -> None:
            command = [programs / program, "--pgdata", "data", *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **account)
            assert done.returncode == 0, done.stdout + done.stderr

        password_file = Path(folder, "password")
        password_file.write_text(PASSWORD)
        password_file.chmod(0o644)
        run(
            "initdb",
            "--username=shop",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--no-locale",
            "-EUTF8",
        )
        port = find_free_port()
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c timezone=UTC"
        try:
            run("pg_ctl", "start", "--wait", "--log=log", f"--options={settings}")
            yield PostgresServer(port)
        finally:
            if Path(folder, "data", "postmaster.pid").exists():
                run("pg_ctl", "stop", "--mode=immediate")
