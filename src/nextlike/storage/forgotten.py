"""The forgotten users of a model file, which are read without the rest of it."""

import os

from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.storage.model_file import read_array
from nextlike.storage.schema import FORGOTTEN_USERS_ARRAY


def read_forgotten(path: str | os.PathLike[str] | None) -> ForgottenUsers:
    """Read the forgotten users of the model file that is about to be replaced. With no such file there are none."""
    entries = None if path is None else read_array(path, FORGOTTEN_USERS_ARRAY)
    return ForgottenUsers() if entries is None else ForgottenUsers(entries)
