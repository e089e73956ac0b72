"""What is compared: a model, with any settings of its own, written `fatrec:filter=false,layers=2`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextlike.api.plan import Plan, make_plan
from nextlike.api.policies import get_policy
from nextlike.api.split_files import SplitFiles
from nextlike.api.splitting import NO_SPLIT
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.ingest.dataset import Dataset
from nextlike.models import get_model_class
from nextlike.settings import parse_settings

NEEDS_LIKES = ("din",)
FOR_NO_ORDER = ("ease",)
VARIANT_SEPARATOR = re.compile(r",(?![^,:]*=)")  # a comma that no KEY=VALUE follows


class Variant(NamedTuple):
    name: str  # as the user wrote it
    model: str
    settings: Mapping[str, object]


def parse_variants(models: str | Sequence[str]) -> list[Variant]:
    """Read the option `models`: one text or several, each with variants separated by commas."""
    names = []
    for text in [models] if isinstance(models, str) else models:
        without_spaces = "".join(text.split())
        names += [name for name in VARIANT_SEPARATOR.split(without_spaces) if name]
    if not names:
        raise NextlikeError("--models names no model. Give some, as in fatrec,sasrec, or leave the option out.")
    return [_parse_variant(name) for name in dict.fromkeys(names)]


def _parse_variant(name: str) -> Variant:
    model, _, settings_text = name.partition(":")
    assignments = [assignment for assignment in settings_text.split(",") if assignment]
    if "=" in model or not all("=" in assignment for assignment in assignments):
        raise NextlikeError(f"Cannot read the model {name!r}. Write a variant as in fatrec:filter=false,layers=2.")
    settings = dict(assignment.split("=", 1) for assignment in assignments)
    return Variant(name, model, parse_settings(get_model_class(model).Settings, settings))


def choose_default_variants(dataset: Dataset) -> list[Variant]:
    """Return the models to compare when the user names none."""
    names = get_policy(dataset.preprocessor).compared_models
    left_out: list[str] = []
    if not dataset.preprocessor.has_like:
        left_out += NEEDS_LIKES
    if dataset.preprocessor.ordered:
        left_out += FOR_NO_ORDER
    return [Variant(name, name, {}) for name in names if name not in left_out]


def make_plans(
    variants: Sequence[Variant],
    dataset: Dataset,
    shared_settings: Mapping[str, object],
    split: str | SplitFiles | None,
    cutoffs: Cutoffs,
) -> dict[str, Plan]:
    """Return each variant's plan. A shared setting goes to every model that has it, unless the variant has its own."""
    settings_by_model = _share_settings([variant.model for variant in variants], shared_settings)
    plans = {}
    for variant in variants:
        settings = {**settings_by_model[variant.model], **variant.settings}
        plan = make_plan(dataset, variant.model, settings, split, cutoffs=cutoffs)
        if plan.split == NO_SPLIT:
            raise NextlikeError(
                f"No events can be held out to judge {variant.name} by. Give more data, or choose a --split."
            )
        plans[variant.name] = plan
    return plans


def _share_settings(models: Sequence[str], shared: Mapping[str, object]) -> dict[str, dict[str, object]]:
    """Give each model the shared settings that it has. A wrong value, or a setting that no model has, is refused."""
    settings_by_model: dict[str, dict[str, object]] = {model: {} for model in models}
    for key, value in shared.items():
        field_name = key.strip().lower().replace("-", "_")
        having = [model for model in models if field_name in get_model_class(model).Settings.__dataclass_fields__]
        for model in having or models:  # if none has it, `parse_settings` refuses it and lists the model's settings
            settings_by_model[model] |= parse_settings(get_model_class(model).Settings, {key: value})
    return settings_by_model
