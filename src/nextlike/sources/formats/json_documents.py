"""JSON that is not one object a line: an array, objects over several lines, or one object around the list of rows."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from nextlike.errors import NextlikeError
from nextlike.parsing import names
from nextlike.sources.formats.text import Block

MAX_OBJECT_BYTES = 256 * 2**20  # an object is parsed whole, and takes about ten times that
MAX_DEPTH = 32
CURE = 'Write one object on each line, such as {"user": "u1", "item": "i1"}.'

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_KEYS_CHECKED = 100
_MIN_USERS = 10  # fewer keys may be the names of columns
_ROW_NAMES = (names.USER, names.ITEM, names.BASKET, names.SESSION, names.TIME)


def read_values(name: str, blocks: Iterator[Block]) -> Iterator[list[Any]]:
    """Yield the values that end in each block: the entries of arrays, and the objects outside them."""
    parser = _Parser(name)
    for block in blocks:
        values = parser.feed(block)
        if values:
            yield values


class _Parser:
    """Parses value after value, and keeps the text of one that goes on in the next block."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._decoder = json.JSONDecoder()
        self._text = ""
        self._first_line = 1  # of the text
        self._is_in_array = False

    def feed(self, block: Block) -> list[Any]:
        if not self._text:
            self._first_line = block.first_line
        text = self._text + block.data.decode()
        values, position = self._parse(text, block.is_last)
        self._first_line += text.count("\n", 0, position)
        self._text = text[position:]
        if len(self._text) > MAX_OBJECT_BYTES:
            raise NextlikeError(
                f"{self._name}, line {self._first_line}: one object is larger than the limit of "
                f"{MAX_OBJECT_BYTES >> 20} MB. {CURE}"
            )
        if block.is_last and self._is_in_array:
            raise NextlikeError(f"{self._name} ends inside its array, so it is cut short. Export or copy it again.")
        return values

    def _parse(self, text: str, is_last: bool) -> tuple[list[Any], int]:
        """The whole values, and where the rest starts."""
        values = []
        position = _skip_separators(text, 0)
        while position < len(text):
            if text[position] == ("]" if self._is_in_array else "["):
                self._is_in_array = not self._is_in_array
                position = _skip_separators(text, position + 1)
                continue
            try:
                value, end = self._decoder.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                goes_on = getattr(error, "pos", 0) >= len(text)
                if goes_on and not is_last:
                    break
                raise explain_bad_json(self._name, error, self._first_line) from None
            values.append(value)
            position = _skip_separators(text, end)
        return values, position


def _skip_separators(text: str, position: int) -> int:
    match = _BETWEEN_VALUES.match(text, position)
    return match.end() if match else position


def explain_bad_json(name: str, error: ValueError | RecursionError, first_line: int) -> NextlikeError:
    """The message for an error of Python's parser, in text that starts at `first_line`."""
    if isinstance(error, RecursionError):
        return explain_depth(name)
    line = first_line
    if isinstance(error, json.JSONDecodeError):
        line += error.doc.rstrip().count("\n", 0, error.pos)
    return NextlikeError(f"{name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}). {CURE}")


def explain_depth(name: str) -> NextlikeError:
    return NextlikeError(f"{name} nests objects deeper than the limit of {MAX_DEPTH} levels. {CURE}")


def flatten_record(name: str, record: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """As `pandas.json_normalize` does, but without making floats of the ids of a key that is sometimes missing."""
    if depth > MAX_DEPTH:
        raise explain_depth(name)
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            inner = flatten_record(name, value, depth + 1)
            flat.update({f"{key}.{inner_key}": cell for inner_key, cell in inner.items()})
        else:
            flat[str(key)] = value
    return flat


def unwrap(name: str, document: Any) -> tuple[str, list[Any]] | None:
    """The key and the entries of the longest list of objects, if the document is only an envelope around it.

    One order with its lines is no envelope: its customer and its time belong to the rows.
    """
    if not isinstance(document, dict):
        return None
    fields = flatten_record(name, document)
    lists = {key: value for key, value in fields.items() if isinstance(value, list)}
    if any(key in usual for key in islice(fields, _KEYS_CHECKED) if key not in lists for usual in _ROW_NAMES):
        return None
    of_objects = [key for key, entries in lists.items() if all(isinstance(entry, dict) for entry in entries)]
    if not of_objects:
        return None
    longest = max(of_objects, key=lambda key: len(lists[key]))
    if not lists[longest] and len(of_objects) < len(lists):
        return None
    return longest, [_leave_edge(entry) for entry in lists[longest]]


def list_rows(document: Any) -> list[Any]:
    """The rows of a file that is one object: of a list for each column, or a list of items for each user."""
    lists = list(document.values()) if isinstance(document, dict) else []
    if len(lists) > 1 and all(isinstance(entries, dict) for entries in lists):
        return _list_keyed_rows(document)
    if _is_split_frame(document):
        return [dict(zip(document["columns"], cells, strict=True)) for cells in document["data"]]
    if len(lists) < 2 or not all(isinstance(entries, list) for entries in lists):
        return [document]
    if not _names_roles(document):
        is_by_user = len(lists) >= _MIN_USERS
        return [{"user": key, "items": items} for key, items in document.items()] if is_by_user else [document]
    if len(set(map(len, lists))) > 1:
        return [document]
    return [dict(zip(document, cells, strict=True)) for cells in zip(*lists, strict=True)]


def _list_keyed_rows(document: dict[str, dict[str, Any]]) -> list[Any]:
    """An object of objects: pandas' columns or rows by their index, or each user's items with their values."""
    inner = list(document.values())
    if _names_roles(document):
        index = inner[0].keys()
        if _names_roles(inner[0]) or "id" in index or any(cells.keys() != index for cells in inner):
            return [document]
        return [{name: cells[key] for name, cells in document.items()} for key in index]
    if len(inner) < _MIN_USERS:
        return [document]
    if _names_roles(inner[0]) and list(document) == [str(number) for number in range(len(inner))]:
        return inner
    key_name = "id" if _names_roles(inner[0]) or inner[0].keys() == inner[1].keys() else "user"
    return [{key_name: key} | cells for key, cells in document.items()]


def _names_roles(fields: dict[str, Any]) -> bool:
    return any(key in usual for key in islice(fields, _KEYS_CHECKED) for usual in _ROW_NAMES)


def _is_split_frame(document: Any) -> bool:
    """Whether it is pandas' `{"columns": [...], "data": [[...], ...]}`."""
    if not isinstance(document, dict) or document.keys() - {"index"} != {"columns", "data"}:
        return False
    columns, rows = document["columns"], document["data"]
    if not (isinstance(columns, list) and isinstance(rows, list) and all(isinstance(name, str) for name in columns)):
        return False
    return all(isinstance(cells, list) and len(cells) == len(columns) for cells in rows)


def _leave_edge(entry: dict[str, Any]) -> Any:
    """GraphQL puts each row under the key `node`."""
    is_edge = "node" in entry and entry.keys() <= {"node", "cursor"}
    return entry["node"] if is_edge else entry
