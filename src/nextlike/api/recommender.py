"""The fitted model: how it is judged, changed, described, saved and loaded."""

import os
import time
from dataclasses import asdict
from typing import Any, Self

import pandas as pd

from nextlike.api.forgetting import forget_users, honour_forgotten
from nextlike.api.inference import Inference
from nextlike.api.isolation import isolate
from nextlike.api.later_events import evaluate_on
from nextlike.api.parts import Parts
from nextlike.api.reserving import reserving
from nextlike.api.summary import Evaluation, in_words
from nextlike.api.updating import update_parts
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.parsing.findings import counted, listed
from nextlike.ranking.ranker import Ranker
from nextlike.sources.reading import Source
from nextlike.storage.contents import FittedModel, load_model, save_model
from nextlike.storage.model_file import FORMAT_VERSION


class Recommender(Inference):
    """What `fit` and `load` return. `evaluation` describes the model before it saw the held-out events."""

    def __init__(
        self,
        preprocessor: Preprocessor,
        histories: Histories,
        ranker: Ranker,
        evaluation: Evaluation,
        record: dict[str, Any],
        user_states: Array | None = None,
    ) -> None:
        super().__init__(preprocessor, histories, ranker, evaluation, user_states)
        self._record = record
        self.last_update = Evaluation(record["last_update"]) if "last_update" in record else None
        self.changed = False  # by `update` or `forget`, since it was fitted or loaded

    @isolate
    def evaluate(self, data: Source) -> Evaluation:
        """Figures on later events, or on more rows of a table, beside the simple baselines."""
        began = time.monotonic()
        figures = evaluate_on(data, self._parts)
        seconds = {"total": round(time.monotonic() - began, 2)}
        return Evaluation(model=self.evaluation["model"], seconds=seconds, **figures)

    @isolate
    def update(
        self,
        data: Source | None = None,
        item_features: Source | None = None,
        user_features: Source | None = None,
        train: bool = True,
        seed: int = 0,
    ) -> Self:
        """Add later events and feature rows, and unless `train` is false learn from them. All or nothing, in place.

        What the model already holds is skipped. `last_update` has the figures on the new events, from before it
        learned from them.
        """
        parts, figures = update_parts(self._parts, data, item_features, user_features, train, seed)
        report = Evaluation(model=self.evaluation["model"], **figures)
        self._become(parts, self._record | {"last_update": report})
        self.last_update = report
        return self

    @property
    def _anonymous_record(self) -> dict[str, Any]:
        """The guess about ids quotes one."""
        return self._record | {"guesses": [line for line in self._record["guesses"] if not line.startswith("ids ")]}

    @isolate
    def forget(self, users: Any = (), *, listed_in: Source | None = None) -> Self:
        """Remove these users, and those `listed_in` a file or frame, in place. A note says what cannot be removed."""
        if isinstance(users, os.PathLike | pd.DataFrame):
            raise NextlikeError("forget takes ids. Give a file or a frame of them as listed_in.")
        ids = [*as_id_list(users, "users"), *([] if listed_in is None else self._preprocessor.read_users(listed_in))]
        self._become(forget_users(self._parts, ids), self._anonymous_record)
        return self

    @property
    def _parts(self) -> Parts:
        return Parts(self._preprocessor, self._histories, self._ranker)

    def _become(self, parts: Parts, record: dict[str, Any]) -> None:
        if parts.ranker is not self._ranker:  # in one step, which Ctrl-C cannot cut in two
            preprocessor, histories, ranker = parts
            vars(self).pop("_user_states", None)
            vars(self).update(
                _preprocessor=preprocessor, _histories=histories, _ranker=ranker, _record=record, changed=True
            )

    def inspect(self) -> dict[str, Any]:
        """What the model is, what it guessed, how it did, and what it holds."""
        model, events = self._ranker.model, len(self._histories.events)
        holds = "no histories"
        if len(self._preprocessor.users) > 1 or events:
            histories = f" and histories ({counted(events, 'event')})" if events else ""
            holds = f"its users' ids{histories}: treat it as you treat the data"
        if "row" in self._preprocessor.dedup.marks:
            holds += ". It has hashes of the table's rows, which can confirm that a given row was in the data"
        if self._preprocessor.dedup.forgotten:
            gone = counted(len(self._preprocessor.dedup.forgotten), "forgotten user")
            holds += f". It has hashes of {gone}, from which a short id can be guessed"
        if context := self._preprocessor.schema.encoders.get("context"):
            holds += f". It knows the recurring values of {listed(context.names)}" if context.names else ""
        return {
            **self.evaluation,
            "format": FORMAT_VERSION,
            "tasks": sorted(self._learns),
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "histories": events > 0,
            "privacy": f"The model file holds {holds}.",
            "settings": asdict(model.settings),
            **self._record,
        }

    @isolate
    def save(self, path: str | os.PathLike[str], *, histories: bool = True) -> None:
        """Write the model file, whole or not at all.

        Args:
            path: Where to write. If a model there has forgotten users, their old events stay out of the new file.
            histories: False leaves out users' ids, events and features, and the list of forgotten users.
        """
        with reserving(path):
            parts = honour_forgotten(self._parts, path) if histories else self._parts
            is_whole = histories and parts.ranker is self._ranker
            fitted = FittedModel(
                preprocessor=parts.preprocessor,
                histories=parts.histories,
                ranker=parts.ranker,
                evaluation=self.evaluation,
                record=self._record if is_whole else self._anonymous_record,
                user_states=self._user_states if is_whole else None,
            )
            save_model(path, fitted, with_users=histories)

    @isolate
    def export(self, folder: str | os.PathLike[str], *, users: bool = True) -> None:
        """Write an ONNX graph with all that it needs, and vectors as Parquet. `users=False` leaves out users' own."""
        from nextlike.export import bundle

        bundle.export(self.evaluation["model"], self._preprocessor, self._histories, self._ranker, folder, users)

    def __repr__(self) -> str:
        return f"<nextlike {self.evaluation['model']} model of {in_words(self.evaluation['data'])}>"


@isolate
def load(path: str | os.PathLike[str]) -> Recommender:
    """Open a model file. It needs no training data, and runs no code from the file."""
    fitted = load_model(path)
    evaluation = Evaluation(fitted.evaluation)
    return Recommender(
        fitted.preprocessor, fitted.histories, fitted.ranker, evaluation, fitted.record, fitted.user_states
    )
