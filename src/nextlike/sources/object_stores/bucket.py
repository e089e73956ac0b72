"""One bucket, through obstore, with its errors in words. Credentials come from the environment, never from a URL."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from nextlike.errors import NextlikeError
from nextlike.runtime.extras import require
from nextlike.urls import get_scheme, hide_password, parse_url

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode, PutResult
    from obstore.store import ClientConfig, RetryConfig

_S3_SCHEMES = ("s3", "s3a")
_SCHEMES = (*_S3_SCHEMES, "gs", "az", "abfs", "abfss")
_CHUNK_BYTES = 2**20
_RETRIES: RetryConfig = {"max_retries": 4}
# The default allows a whole request 30 seconds. Plain HTTP is used only where the user's endpoint says so.
_UPLOAD_OPTIONS: ClientConfig = {"allow_http": True, "timeout": timedelta(hours=2)}
_READ_OPTIONS: ClientConfig = {**_UPLOAD_OPTIONS, "read_timeout": timedelta(seconds=60)}
_CREDENTIAL_LIFETIME = timedelta(minutes=10)  # boto3 renews those that have less than this left


def is_object_url(value: object) -> bool:
    return get_scheme(value) in _SCHEMES


class Bucket:
    """The bucket of a URL.

    Attributes:
        root: The bucket's URL.
        key: The rest of the URL, as it was written.
    """

    def __init__(self, url: str, *, for_upload: bool = False) -> None:
        parsed = parse_url(url)
        if parsed.secrets or parsed.parameters:
            raise NextlikeError(
                f"{hide_password(url)} was given with keys or settings in the URL. Leave them out, and set variables "
                "such as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        name, _, self.key = url.partition("://")[2].partition("/")
        if not name:
            raise NextlikeError(f"{url} names no bucket. Write it as {parsed.scheme}://BUCKET/PATH.")
        self.root = f"{parsed.scheme}://{name}"
        require("s3", "obstore", "boto3")
        from obstore.store import from_url

        with self._explain_errors("open", self.key):
            settings = _find_s3_settings() if parsed.scheme in _S3_SCHEMES else {}
            options = _UPLOAD_OPTIONS if for_upload else _READ_OPTIONS
            self._store = from_url(self.root, client_options=options, retry_config=_RETRIES, **settings)

    def find(self, key: str) -> ObjectMeta | None:
        """The object's size, time and version, or None if there is no such object."""
        try:
            with self._explain_errors("read", key):
                return self._store.head(key)
        except FileNotFoundError:
            return None

    def list_folder(self, folder: str) -> tuple[list[str], list[ObjectMeta]]:
        """The keys of the folders, and the objects, that are directly in a folder."""
        with self._explain_errors("list", folder):
            listed = self._store.list_with_delimiter(folder or None)
        return list(listed["common_prefixes"]), list(listed["objects"])

    def read_range(self, listed: ObjectMeta, start: int, stop: int) -> memoryview:
        """Part of an object. It is refused if the object has been replaced since it was listed."""
        with self._explain_errors("read", listed["path"]):
            response = self._store.get(listed["path"], options={"if_match": listed["e_tag"], "range": (start, stop)})
            return memoryview(response.bytes())

    @contextmanager
    def open(self, key: str) -> Iterator[BinaryIO]:
        """Yield the content, to be read once from its start.

        Raises:
            FileNotFoundError: There is no such object.
        """
        with self._explain_errors("read", key):
            chunks = self._store.get(key).stream(_CHUNK_BYTES)
            yield io.BufferedReader(_ChunkReader(iter(chunks)))

    def upload(self, key: str, file: Path, mode: PutMode) -> PutResult:
        """Store a file. Readers see the old object or the whole new one.

        If `mode` is "create" or a version, the store refuses unless the object is absent, or of that version.
        """
        try:
            with self._explain_errors("write", key):
                return self._store.put(key, file, mode=mode)
        except FileNotFoundError:
            raise NextlikeError(f"{self.root}/{key} was deleted meanwhile. Run the command again.") from None

    @contextmanager
    def _explain_errors(self, verb: str, key: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError
        from obstore import exceptions

        url = f"{self.root}/{key}"
        try:
            yield
        except NextlikeError:
            raise
        except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
            raise NextlikeError(f"Something else wrote {url} while this ran. Run the command again.") from None
        except (exceptions.BaseError, BotoCoreError, ClientError, OSError, ValueError) as error:
            text = str(error)
            if "NoSuchBucket" in text or "ContainerNotFound" in text:
                raise NextlikeError(f"There is no bucket {self.root}. Check its name and the endpoint.") from None
            if isinstance(error, FileNotFoundError) and verb != "list":
                raise FileNotFoundError(url) from None
            raise NextlikeError(f"Cannot {verb} {url}: {_describe_failure(error)}") from None


def _describe_failure(error: Exception) -> str:
    """The cause and the cure. The store's own answer is not quoted whole, since it can repeat a session token."""
    text = str(error)
    code = re.search(r"<Code>(\w+)</Code>", text)
    status = re.search(r"status code: (\d{3}[A-Za-z ]*)", text)
    answer = code[1] if code else status[1] if status else None
    if re.search(r"\b40[13] (Forbidden|Unauthorized)", text):
        return (
            f"the store refused the credentials ({answer}). Check the keys, which for S3 are AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY or AWS_PROFILE, and what they are allowed to do."
        )
    if "region" in text.lower():
        return "the bucket is in another region. Set AWS_REGION to that one."
    if answer:
        return f"the store answered {answer}. Check the URL, or try again later."
    if "HTTP error" in text:
        return "the connection failed or was lost. Check the network and the endpoint, and run it again."
    first_line = text.partition("\n")[0]
    return f"{first_line.rstrip('.')}."


def _find_s3_settings() -> dict[str, Any]:
    """Find credentials, region and endpoint as AWS's own tools do. obstore alone reads no profile."""
    import boto3
    import botocore.session
    from obstore.auth.boto3 import Boto3CredentialProvider

    core = botocore.session.get_session()
    session = boto3.Session(botocore_session=core, region_name=os.environ.get("AWS_REGION"))
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    config = {"endpoint": endpoint or core.get_scoped_config().get("endpoint_url"), "region": session.region_name}
    settings: dict[str, Any] = {name: value for name, value in config.items() if value}
    if session.get_credentials() is None:
        return settings | {"skip_signature": True}  # a public bucket
    return settings | {"credential_provider": Boto3CredentialProvider(session, ttl=_CREDENTIAL_LIFETIME)}


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size
