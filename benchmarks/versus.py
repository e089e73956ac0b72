"""nextlike beside its peers, each installed in an environment of its own on first use.

python benchmarks/versus.py [throughput] [race] [quick] [lists] [table]

Tables and the peers' raw answers go to OUT/versus/, and the race's chart to OUT/race.svg.
"""

import os
from pathlib import Path

import torch
from contests import lists, quick, race, table, throughput
from contests.opponents import results_folder
from harness import add_folders, make_parser_of_optional_parts, to_markdown
from threadpoolctl import threadpool_limits

PARTS = {"throughput": throughput, "race": race, "quick": quick, "lists": lists, "table": table}


def limit_threads(count: int) -> None:
    """For this process and the peers'. DuckDB heeds none of the variables, so where possible the cores are limited."""
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(count)))
    threadpool_limits(count)
    torch.set_num_threads(count)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


if __name__ == "__main__":
    parser = make_parser_of_optional_parts(__doc__, PARTS)
    add_folders(parser)
    add = parser.add_argument
    add("--out", type=Path, default=Path("docs"))
    add("--threads", type=int, default=torch.get_num_threads(), help="for both sides")
    add("--reuse", action="store_true", help="take a peer's answer from OUT where it is there for this many threads")
    add("--models", nargs="+", choices=list(throughput.MODELS), default=list(throughput.MODELS), help="for throughput")
    add("--seconds", type=float, default=6, help="for throughput: timed training at each batch size")
    add("--fuxictr-zoo", type=Path, help="for throughput: FuxiCTR's model_zoo folder; without it, one is cloned")
    add("--logs", nargs="+", choices=list(race.SETTINGS), default=list(race.SETTINGS), help="for the race")
    add("--minutes", type=float, default=30, help="for the race: the most that RecTools gets on each log")
    args = parser.parse_args()
    limit_threads(args.threads)
    results_folder(args).mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        tables = PARTS[part].run(args).items()
        text = "\n".join(f"{title} (threads: {args.threads})\n\n{to_markdown(rows)}" for title, rows in tables)
        (results_folder(args) / f"{part}.md").write_text(text)
        print(f"\n{text}", flush=True)
