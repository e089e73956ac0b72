"""Query an exported nextlike model, with NumPy and ONNX Runtime alone. One JSON request a line in, one answer out:

    echo '{"history": [{"item": "1"}, {"item": "260", "rating": 5}], "rows": [{"item": "589"}]}' | python example.py

"history": events, oldest first: "item", and where known "time" (seconds), "basket", "rating", "type", "kind",
           "strength" and any detail column by its name
"k":       how many items to list; 10 if not given
"rows":    what to give a like for: "item", "user", and each context or table column by its name
"user":    the user's feature columns by name
"""

import json
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

MISSING, OTHER, FIRST = 0, 1, 2  # a column's first tokens: no value, a rare value, and then its own
Record = dict[str, Any]


class Exported:
    def __init__(self, folder: Path) -> None:
        """`folder` is what `nextlike export` wrote."""

        def read(name: str) -> Any:
            return json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}

        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        self.manifest = read("manifest.json")
        self.features = read("features.json")
        self.ids = read("items.json")
        self.items = {item: code for code, item in enumerate(self.ids)}
        self.users = {user: code for code, user in enumerate(read("users.json"))}

    def answer(self, request: Record) -> Record:
        """Run the graph on one request. Items come back as ids."""
        names = list(self.manifest["outputs"])
        outputs = dict(zip(names, self.session.run(names, self.inputs(request)), strict=True))
        answer = {name: values.tolist() for name, values in outputs.items() if name != "scores"}
        if "top_items" in answer:
            answer["top_items"] = [self.ids[code] for code in answer["top_items"]]
        return answer

    def inputs(self, request: Record) -> Record:
        """The graph's inputs for one request."""
        events, rows = request.get("history", []), request.get("rows", [])
        # Events of one time, or else of one order, are a basket. Any other is a basket of its own.
        baskets = [event.get("time", event.get("basket", object())) for event in events]
        number = {basket: place for place, basket in enumerate(baskets)}
        given = {
            "items": [self.items.get(str(event["item"]), 0) for event in events],
            "baskets": [number[basket] for basket in baskets],
            "times": [event.get("time", np.nan) for event in events],
            "ratings": [event.get("rating", np.nan) for event in events],
            "levels": [self.manifest["levels"].get(event["type"], -1) if "type" in event else 0 for event in events],
            "kinds": [self.manifest["kinds"][event["kind"]] if "kind" in event else 0 for event in events],
            "strengths": [event.get("strength", 1) for event in events],
            "at": request.get("at", np.nan),
            "k": request.get("k", 10),
            "users": [self.users.get(str(row.get("user")), 0) for row in rows],
            "candidates": [self.items.get(str(row.get("item")), 0) for row in rows],
        }
        for group, columns in self.features.items():
            records = {"details": events, "context": rows, "user": [request.get("user", {})]}[group]
            given[f"{group}_tokens"], given[f"{group}_weights"] = encode(columns, records)
        return {name: np.array(given[name], about["type"]) for name, about in self.manifest["inputs"].items()}


def encode(columns: list[Record], records: list[Record]) -> tuple[Any, Any]:
    """Tokens and weights, [records, slots]. A column that a record lacks stays blank; null is a missing value."""
    tokens, weights = np.zeros((2, len(records), sum(column["slots"] for column in columns)))
    for column in columns:
        first = column["first_slot"]
        tokens[:, first : first + column["slots"]] = column["first_token"]
        for row, record in enumerate(records):
            if column["name"] in record:
                for slot, (token, weight) in enumerate(tokens_of(column, record[column["name"]]), first):
                    tokens[row, slot] += token
                    weights[row, slot] = weight
    return tokens, weights


def tokens_of(column: Record, value: Any) -> list[tuple[int, float]]:
    """One value's tokens within its column, each with its weight."""
    if value is None:
        return [(MISSING, column["had_missing"])]
    if column["kind"] == "category":
        token = look_up(column, value)
        return [(token, token != OTHER or column["pooled"])]
    if column["kind"] == "list":  # given as a JSON list
        known = sorted({look_up(column, entry) for entry in value}, key=lambda token: (token == OTHER, token))
        kept = [token for token in known if token != OTHER or column["pooled"]][: column["slots"]]
        return [(token, len(kept) ** -0.5) for token in kept]
    if column["kind"] == "number":
        return on_scale(float(value), column["knots"], [(float(value), column["common"])])
    if column["kind"] == "date":  # given as in 2024-06-01 or 2024-06-01T18:30, in UTC
        time, hour, day, month = (np.datetime64(value, unit).astype(int) for unit in ("us", "h", "D", "M"))
        parts = [(day % 7, column["weekdays"]), (month % 12, column["months"]), (hour % 24, column["hours"])]
        return on_scale(time, column["knots"], parts)
    return []  # free text


def look_up(column: Record, value: Any) -> int:
    """A category's token, whatever its case."""
    text = unicodedata.normalize("NFKD", str(value).strip()).lower()
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", text)  # 7.0 is 7
    return FIRST + column["vocabulary"].index(text) if text in column["vocabulary"] else OTHER


def on_scale(number: Any, knots: list[float], parts: list[tuple[Any, list[float]]]) -> list[tuple[int, float]]:
    """A number is shared between its two nearest knots. Each part then has a token, if training saw its value."""
    lower, share = divmod(np.interp(number, knots, range(len(knots))), 1)
    tokens = [(FIRST + int(lower), 1 - share), (FIRST + min(int(lower) + 1, len(knots) - 1), share)]
    start = FIRST + len(knots)
    for value, seen in parts:
        if seen:
            tokens.append((start + seen.index(value), 1) if value in seen else (OTHER, 0))
            start += len(seen)
    return tokens


if __name__ == "__main__":
    model = Exported(Path(__file__).parent)
    for line in sys.stdin:
        print(json.dumps(model.answer(json.loads(line))), flush=True)
