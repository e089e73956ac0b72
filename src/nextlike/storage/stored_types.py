"""The types that a storage schema is written in. Each writes a Python value to JSON and arrays, and reads it back.

A value's path is its keys joined by dots, such as "ranker.sizes.items". An array is stored under its path, and has
no entry in the JSON. Reading takes each array out of `arrays`, so those that remain were not declared. Writing checks
the types too, so that no file is saved that could not be opened.
"""

from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, fields
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.packing import Arrays, nested, pack_texts, unnested, unpack_texts

ABSENT: Any = object()  # no entry in the JSON
REQUIRED: Any = object()  # every file has the key
_DTYPE_KINDS = {"int": "iu", "float": "f"}


class SchemaError(ValueError):
    """A file holds something else than the schema declares."""


class StoredType(ABC):
    @abstractmethod
    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        """Add the value's arrays to `arrays`, and return its JSON, or `ABSENT` if it has none."""

    @abstractmethod
    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        """Build the value from its JSON `stored` and from `arrays`, or raise `SchemaError`."""


@dataclass(frozen=True)
class Json(StoredType):
    """A JSON value that fits a type annotation, such as `list[str]` or `float | None`."""

    annotation: Any

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        self._check(value, path)
        return value

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        if stored is ABSENT:
            raise SchemaError(f"{path} is missing")
        self._check(stored, path)
        return _to_tuples(stored) if get_origin(self.annotation) is tuple else stored

    def _check(self, value: Any, path: str) -> None:
        if not _fits(value, self.annotation):
            raise SchemaError(f"{path} is not of the type {self}")

    def __str__(self) -> str:
        name = self.annotation.__name__ if isinstance(self.annotation, type) else str(self.annotation)
        return name.replace("typing.", "")


@dataclass(frozen=True)
class NumericArray(StoredType):
    """An array of integers or floats of any width. `axes` names its dimensions, such as "rows, slots"."""

    numbers: Literal["int", "float"]
    axes: str

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        arrays[path] = np.asarray(value)
        self._check(arrays[path], path)
        return ABSENT

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        if path not in arrays:
            raise SchemaError(f"{path} is missing")
        self._check(arrays[path], path)
        return arrays.pop(path)

    def _check(self, array: Array, path: str) -> None:
        if array.dtype.kind not in _DTYPE_KINDS[self.numbers] or array.ndim != len(self.axes.split(",")):
            raise SchemaError(f"{path} is not of the type {self}")

    def __str__(self) -> str:
        return f"{self.numbers} array [{self.axes}]"


class NamedArrays(StoredType):
    """A dict of arrays whose names are chosen by their owner, such as a network's state dict."""

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        arrays.update(nested(path, value))
        return ABSENT

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        return {name: arrays.pop(f"{path}.{name}") for name in unnested(path, arrays)}

    def __str__(self) -> str:
        return "arrays by name"


class Texts(StoredType):
    """An Arrow array of strings, as its UTF-8 `bytes` and their `offsets`."""

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        arrays.update(pack_texts(path, value))
        return ABSENT

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        names = (f"{path}.bytes", f"{path}.offsets")
        parts = {name: NumericArray("int", "length").read(ABSENT, name, arrays) for name in names}
        try:
            return unpack_texts(path, parts)
        except ValueError as error:
            raise SchemaError(f"{path} is not valid text") from error

    def __str__(self) -> str:
        return "texts"


@dataclass(frozen=True)
class Nullable(StoredType):
    """A value or None, which is null in the JSON."""

    inner: StoredType

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        return None if value is None else self.inner.write(value, path, arrays)

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        return None if stored is None else self.inner.read(stored, path, arrays)

    def __str__(self) -> str:
        return f"{self.inner}, or null"


@dataclass(frozen=True)
class TupleOf(StoredType):
    """A tuple, as a JSON list. An entry's key is its position."""

    inner: StoredType

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        return [_write_entry(self.inner, entry, f"{path}.{index}", arrays) for index, entry in enumerate(value)]

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        entries = Json(list).read(stored, path, arrays)
        return tuple(self.inner.read(entry, f"{path}.{index}", arrays) for index, entry in enumerate(entries))

    def __str__(self) -> str:
        return f"list of {self.inner}"


@dataclass(frozen=True)
class DictOf(StoredType):
    """A dict whose keys come from the data, such as column names."""

    inner: StoredType

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        return {name: _write_entry(self.inner, entry, f"{path}.{name}", arrays) for name, entry in value.items()}

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        entries = Json(dict).read(stored, path, arrays)
        return {name: self.inner.read(entry, f"{path}.{name}", arrays) for name, entry in entries.items()}

    def __str__(self) -> str:
        return f"{self.inner} by name"


@dataclass(frozen=True)
class Key:
    """One key of a record.

    Args:
        name: The key in the file. It never changes without a migration.
        type: How its value is stored.
        meaning: What the value says, for docs/format.md.
        attribute: The dataclass field that holds the value, where that is named otherwise.
        older: The value for files from before the key was added. Write it out, since a default may change.
    """

    name: str
    type: StoredType
    meaning: str
    _: KW_ONLY
    attribute: str | None = None
    older: Any = REQUIRED

    @property
    def field(self) -> str:
        return self.attribute or self.name


class Record(StoredType):
    """A dataclass, with one key for each of its fields. No field falls back on the dataclass's default."""

    def __init__(self, name: str, python_class: type, *keys: Key) -> None:
        mismatched = self.list_fields(python_class) ^ {key.field for key in keys}
        if mismatched:
            raise TypeError(
                f"{python_class.__name__} and the stored record {name!r} differ in {sorted(mismatched)}. In "
                "nextlike/storage, give a new field a Key with `older=`, and a renamed field's Key `attribute=`."
            )
        self.name = name
        self.python_class = python_class
        self.keys = keys

    def list_fields(self, python_class: type) -> set[str]:
        """The fields that need a key. To store other ones, override this, `get_field` and `build`."""
        return {field.name for field in fields(python_class) if field.metadata.get("stored", True)}

    def get_field(self, value: Any, field: str) -> Any:
        return getattr(value, field)

    def build(self, values: dict[str, Any]) -> Any:
        return self.python_class(**values)

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        stored = {}
        for key in self.keys:
            entry = key.type.write(self.get_field(value, key.field), _join(path, key.name), arrays)
            if entry is not ABSENT:
                stored[key.name] = entry
        return stored or ABSENT

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        entries = {} if stored is ABSENT else Json(dict).read(stored, path, arrays)
        unknown = entries.keys() - {key.name for key in self.keys}
        if unknown:
            raise SchemaError(f"{_join(path, min(unknown))} is unknown")
        values = {}
        for key in self.keys:
            key_path = _join(path, key.name)
            if key.older is REQUIRED or key.name in entries or key_path in arrays or unnested(key_path, arrays):
                values[key.field] = key.type.read(entries.get(key.name, ABSENT), key_path, arrays)
            else:
                values[key.field] = deepcopy(key.older)
        return self.build(values)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class OneOf(StoredType):
    """One of several records. The extra key "kind" holds the record's name."""

    records: tuple[Record, ...]

    def write(self, value: Any, path: str, arrays: Arrays) -> Any:
        record = {record.python_class: record for record in self.records}[type(value)]
        return {"kind": record.name} | _write_entry(record, value, path, arrays)

    def read(self, stored: Any, path: str, arrays: Arrays) -> Any:
        entries = dict(Json(dict).read(stored, path, arrays))
        kind = entries.pop("kind", None)
        for record in self.records:
            if record.name == kind:
                return record.read(entries, path, arrays)
        raise SchemaError(f"{path} is of the unknown kind {kind!r}")

    def __str__(self) -> str:
        return " or ".join(record.name for record in self.records)


def pack(record: Record, value: Any) -> tuple[dict[str, Any], Arrays]:
    """Return the value's JSON description and its arrays. The arrays are not copied."""
    arrays: Arrays = {}
    description = _write_entry(record, value, "", arrays)
    return description, arrays


def unpack(record: Record, description: dict[str, Any], arrays: Arrays) -> Any:
    """Build the value that `pack` took apart, or raise `SchemaError`."""
    unread = dict(arrays)
    value = record.read(description, "", unread)
    if unread:
        raise SchemaError(f"{min(unread)} is unknown")
    return value


def _write_entry(stored_type: StoredType, value: Any, path: str, arrays: Arrays) -> Any:
    """Write a value that must hold its place in the JSON, even if it consists of arrays only."""
    stored = stored_type.write(value, path, arrays)
    return {} if stored is ABSENT else stored


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return any(_fits(value, choice) for choice in arguments)
    if origin is Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(_fits(entry, arguments[1]) for entry in value.values())
    if origin is list or (origin is tuple and arguments[-1] is Ellipsis):
        return isinstance(value, list | tuple) and all(_fits(entry, arguments[0]) for entry in value)
    if origin is tuple:
        return isinstance(value, list | tuple) and len(value) == len(arguments) and all(map(_fits, value, arguments))
    if isinstance(value, bool):  # to Python it is an int as well
        return annotation is bool
    return isinstance(value, int | float if annotation is float else annotation)


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value
