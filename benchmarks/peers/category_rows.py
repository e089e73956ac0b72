"""The rows of benchmarks/categories.py, as both boosting libraries take them."""

import pandas as pd

PARTS = ("train", "valid", "test")


def read_rows() -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return the features and labels, indexed first by their part, and the names of the categorical columns."""
    rows = pd.concat({part: pd.read_csv(f"{part}.csv", dtype={"user": str, "item": str}) for part in PARTS})
    label = rows.pop("liked")
    categories = list(rows.select_dtypes(exclude="number"))
    return rows.astype(dict.fromkeys(categories, "category")), label, categories
