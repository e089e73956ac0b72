"""A file as parts: itself, or the files in it if it is a zip archive."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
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

    members: list[str] = []
    if path.suffix.lower() == ".zip":
        with open_file() as stream, explain_errors(), explain_damage(name, "zip"):
            members = list_members(ZipFile(stream)) if stream.peek(2).startswith(b"PK") else []
    if len(members) <= 1:  # which is unpacked as any compressed file is
        return [Part(name, read_file, path)]
    archive = _Archive(path, name, open_file, explain_errors, last_member=members[-1])
    return [
        Part(f"{name}/{member}", partial(archive.read, member), path / member, is_alone=False, folder=path)
        for member in members
    ]


@dataclass
class _Archive:
    """Stays open from one member to the next, since opening it reads the list of them all."""

    path: PurePath
    name: str
    open_file: Opener
    explain_errors: Explainer
    last_member: str
    _opened: ZipFile | None = None
    _cleanup: ExitStack = field(default_factory=ExitStack)

    def read(self, member: str, hints: ReadHints) -> Iterator[Table]:
        with self.explain_errors(), explain_damage(self.name, "zip"):
            self._opened = self._opened or ZipFile(self._cleanup.enter_context(self.open_file()))
            content = open_member(self.name, self._opened, member)
        name = f"{self.name}/{member}"
        yield from read_stream(self.path / member, content, hints, name=name, explain_errors=self.explain_errors)
        if member == self.last_member:
            self._opened = None
            self._cleanup.close()
