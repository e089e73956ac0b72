"""What a file's path says: whether it holds data, which table it is a part of, and its partition columns."""

import re
from pathlib import PurePath
from urllib.parse import unquote

from nextlike.sources.base import Part

_PARTITION = re.compile(r"(\w[^=]*)=(.*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_NO_DATA = re.compile(
    r"(?:[._]|~\$).*"  # hidden files, `_SUCCESS`, and Excel's locks
    r"|(?:readme|licen[cs]e)(?:\..*)?|thumbs\.db|desktop\.ini|.*manifest(?:\.json)?|.*_\$folder\$"
    r"|.*\.(?:crc|md|html|pdf|nextlike|checkpoint|lock|study|runs)",
    re.IGNORECASE,
)
# How programs number the parts of a table. Years, dates and weeks, which name separate exports, do not fit.
_PART_NUMBER = re.compile(
    r"(?<![a-z])(?:part|shard|chunk|split)[-_. ]?\d"  # Spark, Arrow, Dask, Redshift
    r"|(?<![\d])(?<!\d[-_t])000\d{2,}"  # BigQuery, Hive, Polars
    r"|^data_\d{1,3}(?!\d)"  # DuckDB, Snowflake
    r"|^\d{1,3}(?:\.|$)"
    r"|^[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}"  # Arrow, pandas
    r"|^\d{8}_\d{6}_\d{5}_"  # Athena, Trino
    r"|^x[a-z]{2}$",  # split
    re.IGNORECASE,
)
_COMPRESSION_SUFFIX = re.compile(r"(?:\.(?:gz|bz2|xz|zst|zstd|zip))+$", re.IGNORECASE)


def is_data_name(name: str) -> bool:
    """Whether a file or folder that is found in a folder, or by a pattern, is read."""
    return bool(_PARTITION.fullmatch(name)) or not _NO_DATA.fullmatch(name)


def find_stem(path: PurePath) -> str:
    """The name without its extensions: "orders" for `orders.csv.gz`."""
    return PurePath(_COMPRESSION_SUFFIX.sub("", path.name)).stem


def read_partitions(path: PurePath) -> dict[str, str | None]:
    """The columns that folders such as `day=2024-01-02` give to the file at `path`."""
    folders = filter(None, map(_PARTITION.fullmatch, path.parent.parts))
    values = {unquote(folder[1]): unquote(folder[2]).strip() for folder in folders}
    return {name: None if value in ("", _NULL_PARTITION) else value for name, value in values.items()}


def find_shared_path(part: Part) -> PurePath | None:
    """The path that all parts of this part's table share, or None for a file that is an export of its own."""
    if part.is_job_output:
        return part.folder
    return find_table_path(part.path) if part.path else None


def find_table_path(path: PurePath) -> PurePath | None:
    """The table of a file that is numbered as a part: `events` for `events/day=1/part-0.csv` or `events-00001.csv`."""
    number = _PART_NUMBER.search(path.name)
    if number is None:
        return None
    folder = PurePath(*(name for name in path.parent.parts if not _PARTITION.fullmatch(name)))
    return folder / path.name[: number.start()].strip("-_. ")


def sort_key(name: str) -> list[str | int]:
    """Sorts the numbers in names by value, so that `part-2` comes before `part-10`."""
    runs = re.split(r"([0-9]+)", unquote(name))
    return [int(run) if position % 2 else run for position, run in enumerate(runs)]
