"""A file as parts: itself, or the files in it if it is a zip archive."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from io import BufferedReader
from pathlib import PurePath
from zipfile import ZipFile

from nextlike.parsing.table import Table
from nextlike.sources.base import Part, ReadHints
from nextlike.sources.formats.compression import explain_damage, list_members, open_member
from nextlike.sources.formats.registry import read_stream

Opener = Callable[[], AbstractContextManager[BufferedReader]]
Explainer = Callable[[], AbstractContextManager[None]]


def unpack(path: PurePath, name: str, open_file: Opener, explain_errors: Explainer) -> list[Part]:
    """The parts of one file. Only a `.zip` file is opened for this.

    Args:
        path: The file's path.
        name: Names it in messages.
        open_file: Opens it.
        explain_errors: Turns the errors of reading it into messages.
    """

    def read_file(hints: ReadHints) -> Iterator[Table]:
        with open_file() as stream:
            yield from read_stream(path, stream, hints, name=name, explain_errors=explain_errors)

    def read_member(member: str, hints: ReadHints) -> Iterator[Table]:
        with open_file() as stream:
            with explain_errors(), explain_damage(name, "zip"):
                content = open_member(name, ZipFile(stream), member)
            member_name = f"{name}/{member}"
            yield from read_stream(path / member, content, hints, name=member_name, explain_errors=explain_errors)

    members: list[str] = []
    if path.suffix.lower() == ".zip":
        with open_file() as stream, explain_errors(), explain_damage(name, "zip"):
            members = list_members(ZipFile(stream)) if stream.peek(2).startswith(b"PK") else []
    if len(members) <= 1:  # which is unpacked as any compressed file is
        return [Part(name, read_file, path)]
    return [
        Part(f"{name}/{member}", partial(read_member, member), path / member, is_alone=False, folder=path)
        for member in members
    ]
