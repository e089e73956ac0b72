"""Each command's job as a library call, a command line and a request. They run in the folder of `write_files`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
from generated import write_log

import nextlike

EVENTS_PER_ITEM = 50
LATER_SHARE = 0.02  # of the events, for evaluate and update
LOG = "log.csv"
LATER = "later.csv"
PAIRS = "pairs.csv"
MODEL = "model.nextlike"
ONE_EPOCH = {"epochs": 1, "refit": 0, "width": 64}  # by default the width grows with the log
# compare and tune repeat the training that fit times, so theirs is the least that they can be given.
LEAST = ONE_EPOCH | {"width": 16, "layers": 0, "negatives": 32}


class Job(NamedTuple):
    call: Callable[[Any], object]  # is given a loaded model
    words: str = ""  # of the command line
    request: tuple[str, dict[str, Any]] | None = None  # the HTTP path and body
    repeatable: bool = True  # it is quick, and leaves the model as it was


def write_files(events: int) -> tuple[str, list[str], str]:
    """Users, items and each job's input grow with the events. Returns a user, a history and an item to ask about."""
    write_log(LOG, round(events * (1 + LATER_SHARE)), max(events // EVENTS_PER_ITEM, 50))
    rows = pd.read_csv(LOG)
    log, later = rows[:events], rows[events:]
    log.to_csv(LOG, index=False)
    later.to_csv(LATER, index=False)
    log[["user", "item"]].sample(frac=0.1, random_state=0).to_csv(PAIRS, index=False)
    user = (log["user"].value_counts() - 40).abs().idxmin()  # a history of one length at every size
    history = log.loc[log["user"] == user, "item"].astype(str).tolist()
    return str(user), history[:-1], history[-1]


def _set_options(settings: dict[str, int]) -> str:
    return " ".join(f"--set {name}={value}" for name, value in settings.items())


def make_jobs(user: str, history: list[str], item: str) -> dict[str, Job]:
    return {
        "fit": Job(
            lambda _: nextlike.fit(LOG, settings=ONE_EPOCH, output=MODEL, quiet=True),
            f"fit {LOG} -o fitted.nextlike --quiet {_set_options(ONE_EPOCH)}",
            repeatable=False,
        ),
        "load": Job(lambda _: nextlike.load(MODEL)),
        "save": Job(lambda model: model.save("saved.nextlike")),
        "inspect": Job(lambda model: model.inspect(), f"inspect {MODEL}"),
        "recommend-user": Job(
            lambda model: model.recommend([user]), f"recommend {MODEL} --user {user}", ("recommend", {"user": user})
        ),
        "recommend-history": Job(
            lambda model: model.recommend(history=history),
            f"recommend {MODEL} --history {','.join(history)}",
            ("recommend", {"history": history}),
        ),
        "recommend-events": Job(
            lambda model: model.recommend(events=LOG), f"recommend {MODEL} --events {LOG} -o lists.parquet"
        ),
        "recommend-all": Job(lambda model: model.recommend(all=True), f"recommend {MODEL} --all -o lists.parquet"),
        "predict": Job(lambda model: model.predict(PAIRS), f"predict {MODEL} {PAIRS} -o likes.parquet"),
        "predict-row": Job(
            lambda model: model.predict(pd.DataFrame([{"user": user, "item": item}])),
            request=("predict", {"rows": [{"user": user, "item": item}]}),
        ),
        "similar": Job(lambda model: model.similar([item]), f"similar {MODEL} {item}", ("similar", {"item": item})),
        "explain": Job(
            lambda model: model.explain(user, item),
            f"explain {MODEL} --user {user} --item {item}",
            ("explain", {"user": user, "item": item}),
        ),
        "evaluate": Job(lambda model: model.evaluate(LATER), f"evaluate {MODEL} {LATER}"),
        "update": Job(
            lambda model: model.update(LATER), f"update {MODEL} {LATER} -o updated.nextlike", repeatable=False
        ),
        "forget": Job(
            lambda model: model.forget([user]), f"forget {MODEL} --user {user} -o without.nextlike", repeatable=False
        ),
        "export": Job(lambda model: model.export("bundle"), f"export {MODEL} -o exported", repeatable=False),
        "compare": Job(
            lambda _: nextlike.compare(LOG, ["fatrec", "sasrec"], seeds=1, settings=LEAST, quiet=True),
            f"compare {LOG} --models fatrec,sasrec --seeds 1 --quiet {_set_options(LEAST)}",
            repeatable=False,
        ),
        "tune": Job(
            lambda _: nextlike.tune(LOG, trials=1, settings=LEAST, quiet=True),
            f"tune {LOG} --trials 1 --quiet {_set_options(LEAST)}",
            repeatable=False,
        ),
    }
