"""Whether an audience's probabilities add up to the real number of buyers, on the retail log.

python benchmarks/audiences.py [--data FOLDER]
"""

import argparse
import logging
from collections.abc import Iterator

import corpora
import pandas as pd
from harness import add_folders, show

import nextlike

CUTS = ("2011-06-16", "2011-08-11", "2011-10-06")
DAYS = (7, 28, 56)
EVERYONE = 1_000_000


def measure(export: pd.DataFrame, cut: str) -> Iterator[dict[str, object]]:
    """Forecast over real numbers, for every sixth of the 600 recent bestsellers."""
    day = (pd.to_datetime(export["InvoiceDate"]) - pd.Timestamp(cut)).dt.days
    # An audience reads only the stored histories, so the quickest model gives the same answers as the default.
    model = nextlike.fit(export[day < 0], model="popular", quiet=True)
    is_sale = (export["Quantity"].astype(float) > 0) & export["CustomerID"].notna()
    sales = export.assign(day=day)[is_sale].rename(columns={"CustomerID": "user", "StockCode": "item"})
    past = sales[sales["day"] < 0]
    items = past.loc[past["day"] >= -28, "item"].value_counts().index[:600:6]
    for days in DAYS:
        coming = sales[sales["day"].between(0, days - 1) & sales["user"].isin(past["user"])]
        buyers = coming.loc[coming["item"].isin(items), ["user", "item"]].drop_duplicates()
        expected_buyers = model.audience(items, days=days, k=EVERYONE)["probability"].sum()
        expected_back = model.audience(days=days, k=EVERYONE)["probability"].sum()
        yield {
            "cut": cut,
            "days": days,
            "buyers": len(buyers),
            "forecast / buyers": expected_buyers / len(buyers),
            "back": coming["user"].nunique(),
            "forecast / back": expected_back / coming["user"].nunique(),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_folders(parser)
    retail = corpora.retail(parser.parse_args().data)
    logging.getLogger("nextlike").setLevel(logging.ERROR)
    show("Audiences on the retail log", (row for cut in CUTS for row in measure(retail, cut)), ["cut", "days"])
