"""The time and memory of reading one log from each kind of source, beside those of one CSV file.

python benchmarks/sources.py --rows 10000000 --postgresql postgresql://localhost/scratch

Each case is `nextlike fit --dry-run`, which reads the log, makes every guess and splits it. The database needs the
extra `postgres`. Its table `nextlike_benchmark` is made and dropped, and the server's own work is not counted.
"""

import argparse
import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
from generated import write_log
from harness import NEXTLIKE, collect_runs, time_process, to_markdown
from pyarrow import csv, parquet

ROWS_PER_ITEM = 50
PARTS = 40
EXPORTS = 4
TABLE = "nextlike_benchmark"
BASELINE = "one CSV file"


def write_sources(folder: Path, rows: int) -> dict[str, list[object]]:
    """Write the same rows in several ways. Returns the arguments of `fit` for each."""
    log = folder / "log.csv"
    write_log(log, rows, max(rows // ROWS_PER_ITEM, 100))
    table = csv.read_csv(log)
    (folder / "parts").mkdir()
    for number, part in enumerate(cut(table, PARTS)):
        parquet.write_table(part, folder / "parts" / f"part-{number:05}.parquet")
    for number, export in enumerate(cut(table, EXPORTS)):
        csv.write_csv(export, folder / f"week{number}.csv", csv.WriteOptions(quoting_style="none"))
    return {
        BASELINE: [log],
        f"a folder of {PARTS} Parquet parts": [folder / "parts"],
        f"{EXPORTS} CSV exports, checked for overlap": [folder / "week*.csv"],
        "--sql over the folder": [folder / "parts", "--sql", "select * from parts"],
    }


def cut(table: pa.Table, count: int) -> list[pa.Table]:
    size = -(-len(table) // count)
    return [table[start : start + size] for start in range(0, len(table), size)]


@contextmanager
def loaded_table(url: str, log: Path) -> Iterator[None]:
    """Copy the log to a new table, with the column types that a database would have, and drop it afterwards."""
    import psycopg

    kinds = {"i": "bigint", "f": "double precision"}
    dtypes = pd.read_csv(log, nrows=1000).dtypes
    columns = ", ".join(f'"{name}" {kinds.get(dtype.kind, "text")}' for name, dtype in dtypes.items())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE {TABLE} ({columns})")
        try:
            with (
                connection.cursor().copy(f"COPY {TABLE} FROM STDIN (FORMAT csv, HEADER)") as copy,
                log.open("rb") as file,
            ):
                for block in iter(lambda: file.read(2**20), b""):
                    copy.write(block)
            connection.execute(f"VACUUM ANALYZE {TABLE}")
            yield
        finally:
            connection.execute(f"DROP TABLE {TABLE}")


def measure(cases: dict[str, list[object]], repeats: int) -> Iterator[dict[str, Any]]:
    for _ in range(repeats):
        for case, arguments in cases.items():
            began = count_cpu_seconds()
            seconds, peak = time_process(*NEXTLIKE, "fit", *arguments, "--dry-run")
            yield {"source": case, "seconds": seconds, "CPU seconds": count_cpu_seconds() - began, "peak MB": peak}


def count_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the table shows the medians")
    parser.add_argument("--postgresql", metavar="URL", help="a database in which a table may be made")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="the sources to set beside the CSV file"
    )
    args = parser.parse_args()
    with TemporaryDirectory() as folder, ExitStack() as cleanup:
        cases = write_sources(Path(folder), args.rows)
        if args.postgresql:
            cleanup.enter_context(loaded_table(args.postgresql, Path(folder) / "log.csv"))
            cases["PostgreSQL"] = [args.postgresql, "--sql", f"select * from {TABLE}"]
        words = [BASELINE, *args.only]
        cases = {name: arguments for name, arguments in cases.items() if any(word in name for word in words)}
        medians = collect_runs(measure(cases, args.repeats)).groupby("source", sort=False).median()
    ratios = (medians / medians.loc[BASELINE]).add_suffix(", ratio")
    print(to_markdown(medians.join(ratios).reset_index()))


if __name__ == "__main__":
    main()
