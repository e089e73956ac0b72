"""What a four-week backtest of the retail log costs beside one fit of it, in CPU seconds.

python benchmarks/backtest.py [--data FOLDER] [--report F.html]
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import corpora
from harness import add_folders

import nextlike


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_folders(parser)
    parser.add_argument("--report", help="write the backtest's report here")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        log = Path(folder) / "retail.csv"
        corpora.retail(arguments.data).to_csv(log, index=False)

        # The backtest goes first, so it is the one that pays for the imports.
        began = time.process_time()
        result = nextlike.backtest(log, periods=4, days=7, value_col="UnitPrice", report=arguments.report, quiet=True)
        backtest_seconds = time.process_time() - began
        print(result, flush=True)

        began = time.process_time()
        nextlike.fit(log, quiet=True)
        fit_seconds = time.process_time() - began
    print(f"\nbacktest {backtest_seconds:.0f} s, fit {fit_seconds:.0f} s: {backtest_seconds / fit_seconds:.2f} fits")


if __name__ == "__main__":
    main()
