"""Save small model files, and their answers, with a released nextlike.

Run it once for each release that has a new format, with that release's source first on the path:

    git archive COMMIT src | tar -x -C FOLDER
    PYTHONPATH=FOLDER/src:tests python tests/released/make.py

It writes `tests/released/formatN`. Files that are already there are promises, and are never made again.
"""

import json
from dataclasses import fields
from pathlib import Path

import pandas as pd
import simulators
from fit_helpers import DAY, rich_log

import nextlike
from nextlike.models import MODELS
from nextlike.storage.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent / f"format{FORMAT_VERSION}"
TINY = {"width": 8, "hidden": 8, "head_width": 4, "layers": 1, "window": 6, "epochs": 2}


def fit(data, model="fatrec", settings=None, **options):
    declared = {setting.name for setting in fields(MODELS[model].Settings)}
    tiny = {name: value for name, value in TINY.items() if name in declared}
    return nextlike.fit(data, model=model, settings=tiny | (settings or {}), quiet=True, **options)


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


def questions_about_log(model, log, user_column, item_column):
    users = log[user_column].dropna().unique()[:3].tolist()
    items = log[item_column].unique()[:3].tolist()
    tasks = model.inspect()["tasks"]
    questions = [
        ("recommend", {"users": users, "k": 5}),
        ("recommend", {"users": users[:1], "k": 5, "seen": "include", "tail": 0.5}),
        ("recommend", {"history": items, "k": 5}),
        ("recommend", {"users": ["nobody"], "k": 5}),
        ("similar", {"items": items[:1], "k": 3}),
    ]
    if "next" in tasks:
        questions.append(("explain", {"history": items[:2], "item": items[2]}))
    if "like" in tasks:
        questions.append(("predict", {"rows": records(log.head(8))}))
        questions.append(("recommend", {"users": users[:1], "k": 5, "rank_by": "both"}))
    return questions


def save(name, model, questions, later=None, histories=True):
    """`later` holds rows that the model has not seen, to update it with."""
    file = FOLDER / f"{name}.nextlike"
    if file.exists():
        return
    model.save(file, histories=histories)
    model = nextlike.load(file)
    answers = []
    for method, arguments in questions:
        given = {key: pd.DataFrame(value) if key == "rows" else value for key, value in arguments.items()}
        try:
            answer = getattr(model, method)(**given)
        except nextlike.NextlikeError:  # not every model answers every question
            continue
        answer = answer[["like"]] if method == "predict" else answer
        answers.append({"method": method, "arguments": arguments, "answer": records(answer)})
    expected = {"inspect": model.inspect(), "answers": answers, "later": None if later is None else records(later)}
    file.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def save_ratings():
    log, options = rich_log()
    later = log.head(6).assign(user_id="newcomer", timestamp=log.timestamp.max() + DAY + log.timestamp.head(6) % 97)
    variants = {name: (name, {}) for name in MODELS} | {"ensemble": ("fatrec", {"members": 2})}
    for name, (kind, settings) in variants.items():
        model = fit(log, kind, settings, **options)
        questions = questions_about_log(model, log, "user_id", "item_id")
        questions.append(("recommend", {"users": ["u01"], "where": {"genre": "Comedy"}, "exclude": ["i01"]}))
        save(name, model, questions, later)
        if name == "fatrec":
            save("no-histories", model, questions, histories=False)
            model.update(later, train=False)
            model.forget(["u03"])
            save("updated", model, questions, later.assign(user_id="latecomer"))


def save_other_logs():
    shop = simulators.shop(customers=20, items=20).log
    funnel = simulators.funnel(users=30, items=20).log
    impressions = simulators.impressions(rows=600, users=20, items=15)
    unordered = simulators.fans(users=40, items=24)
    logs = {
        "shop": (shop, "CustomerID", "StockCode", {}),
        "funnel": (funnel, "user", "item", {"context": "device"}),
        "impressions": (impressions, "user", "item", {"context": "slot"}),
        "unordered": (unordered, "user", "item", {}),
    }
    for name, (log, user, item, options) in logs.items():
        model = fit(log.iloc[8:], **options)
        save(name, model, questions_about_log(model, log, user, item), log.head(8))


def save_table():
    table, _ = simulators.customers(rows=300)
    model = fit(table.iloc[20:], "arfm", label_col="churn")
    save("table", model, [("predict", {"rows": records(table.head(8))})], table.head(20))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    save_ratings()
    save_other_logs()
    save_table()
