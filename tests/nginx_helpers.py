"""A real nginx on loopback, in front of a server."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from server_helpers import Server, eventually

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    uwsgi_temp_path temporary;
    scgi_temp_path temporary;
    server {{
        listen 127.0.0.1:{port};
        location {prefix} {{
            proxy_pass {upstream};
        }}
    }}
}}
"""


@contextmanager
def proxying(server: Server, folder: Path, prefix: str = "/") -> Iterator[str]:
    """Yields the address under which the server answers. The folder gets `access.log`."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not nginx:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not on PATH: apt-get install nginx-light")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(CONFIGURATION.format(port=port, prefix=prefix, upstream=server.url))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: process.poll() is not None or (folder / "nginx.pid").exists())  # written once it listens
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}{prefix}"
        finally:
            process.terminate()
