"""A real S3 server on loopback: SeaweedFS, which checks signatures and conditional writes."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy-hunter2-secret"
BUCKET = "shop"
REGION = "us-east-1"
INSTALLED_BY_CI = Path(__file__).parents[1] / "build" / "seaweedfs" / "bin"
PARTS = ("s3", "master", "volume", "filer")
START_SECONDS = 90


def find_weed() -> str | None:
    return shutil.which("weed") or shutil.which("weed", path=INSTALLED_BY_CI)


class S3Server:
    def __init__(self, port: int) -> None:
        import boto3

        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        with patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"):
            session = boto3.Session(aws_access_key_id=ACCESS_KEY, aws_secret_access_key=SECRET_KEY, region_name=REGION)
            self.client = session.client("s3", endpoint_url=self.endpoint)
        self.client.create_bucket(Bucket=BUCKET)
        self._numbers = itertools.count()

    def name_folder(self) -> str:
        """The URL of a new folder."""
        return f"s3://{BUCKET}/folder{next(self._numbers)}"

    def put(self, url: str, content: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=url.split("/", 3)[3], Body=content)

    def get(self, url: str) -> bytes:
        return self.client.get_object(Bucket=BUCKET, Key=url.split("/", 3)[3])["Body"].read()


@contextmanager
def running_s3(weed: str) -> Iterator[S3Server]:
    names = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        ports = {name: listener.getsockname()[1] for name, listener in zip(names, listeners, strict=True)}
    with tempfile.TemporaryDirectory(prefix="nextlike-s3") as folder, Path(folder, "log").open("w") as log:
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        identity = {"name": "shop", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **ports,
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": f"{folder}/s3.sock",
            "filer.localSocket": f"{folder}/filer.sock",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
        }
        command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # the server waits 15 seconds before it adds more
        process = subprocess.Popen(command, cwd=folder, env=one_volume, stdout=log, stderr=log)
        try:
            _wait_for_port(ports["s3.port"], process, Path(log.name))
            yield S3Server(ports["s3.port"])
        finally:
            process.kill()
            process.wait()
            for part in PARTS:  # no option moves these
                Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)


def _wait_for_port(port: int, process: subprocess.Popen, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)
