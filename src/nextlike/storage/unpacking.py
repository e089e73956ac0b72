"""Read a model file as plain data. Nothing is built from it here, so PyTorch is not imported."""

import os
from typing import Any

from nextlike.errors import NextlikeError
from nextlike.settings import list_settings
from nextlike.storage.model_file import explain_misfit, read_model
from nextlike.storage.schema import MODEL_FILE, FileContents
from nextlike.storage.stored_types import SchemaError, unpack


def read_contents(path: str | os.PathLike[str]) -> FileContents:
    """Read the model file at `path`, of this or an older format, and check it against its checksum and the schema."""
    description, arrays = read_model(path)
    if "run" in description:
        raise NextlikeError(f"{path} is a checkpoint, not a model. Repeat the fit command with --resume to finish it.")
    try:
        contents: FileContents = unpack(MODEL_FILE, description, arrays)
    except SchemaError as error:
        raise explain_misfit(path, str(error)) from error
    if not isinstance(contents.evaluation.get("model"), str):
        raise explain_misfit(path, "evaluation.model is missing")
    return contents


def build_settings(settings_class: type, stored: dict[str, Any]) -> Any:
    """A setting that the file lacks takes its declared `older` value, never today's default."""
    older = {declaration.name: declaration.metadata["older"] for declaration in list_settings(settings_class)}
    values = older | stored
    for name, value in values.items():
        if name not in older:
            raise SchemaError(f"ranker.settings.{name} is unknown")
        if value is None:
            raise SchemaError(f"ranker.settings.{name} is missing")
    return settings_class(**values)
