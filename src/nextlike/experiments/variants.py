"""What is compared: a model, with any settings of its own, written `fatrec:filter=false,layers=2`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextlike.api.plan import Plan, make_plan
from nextlike.errors import NextlikeError
from nextlike.ingest.dataset import Dataset
from nextlike.models import get_model_class
from nextlike.settings import parse_settings

FOR_LOGS = ("fatrec", "sasrec", "gru4rec", "din", "counter", "popular")
FOR_TABLES = ("arfm", "deepfm", "fm", "wide-deep")
BETWEEN_VARIANTS = re.compile(r",(?![^,:]*=)")  # a comma that no KEY=VALUE follows


class Variant(NamedTuple):
    name: str
    model: str
    settings: Mapping[str, object]


def parsed_variants(models: str | Sequence[str]) -> list[Variant]:
    texts = [models] if isinstance(models, str) else models
    names = [name for text in texts for name in BETWEEN_VARIANTS.split("".join(text.split())) if name]
    if not names:
        raise NextlikeError("--models names no model. Give some, as in fatrec,sasrec, or leave the option out.")
    return [_variant(name) for name in dict.fromkeys(names)]


def _variant(name: str) -> Variant:
    model, _, own = name.partition(":")
    pairs = [each.partition("=") for each in own.split(",") if each]
    if "=" in model or not all(equals for _, equals, _ in pairs):
        raise NextlikeError(f"Cannot read the model {name!r}. Write a variant as in fatrec:filter=false,layers=2.")
    return Variant(
        name, model, parse_settings(get_model_class(model).Settings, {key: value for key, _, value in pairs})
    )


def default_variants(dataset: Dataset) -> list[Variant]:
    names = FOR_TABLES if dataset.preprocessor.is_table else FOR_LOGS
    return [Variant(name, name, {}) for name in names if dataset.preprocessor.has_like or name != "din"]


def plans_for(
    variants: Sequence[Variant], dataset: Dataset, shared: Mapping[str, object], split: str | None
) -> dict[str, Plan]:
    """A shared setting goes to every model that has it, and a variant's own overrides it."""
    inherited: dict[str, dict[str, object]] = {variant.model: {} for variant in variants}
    for key, value in shared.items():
        refusals = []
        for model, settings in inherited.items():
            try:
                settings |= parse_settings(get_model_class(model).Settings, {key: value})
            except NextlikeError as refusal:
                if key.strip().lower().replace("-", "_") in get_model_class(model).Settings.__dataclass_fields__:
                    raise
                refusals.append(refusal)
        if len(refusals) == len(inherited):
            raise refusals[0]
    plans = {name: make_plan(dataset, model, {**inherited[model], **own}, split) for name, model, own in variants}
    if untested := [name for name, plan in plans.items() if plan.split == "none"]:
        raise NextlikeError(
            f"No events can be held out to judge {untested[0]} by. Give more data, or choose a --split."
        )
    return plans
