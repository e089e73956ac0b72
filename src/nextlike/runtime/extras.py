"""The libraries that only some commands need."""

from importlib.util import find_spec

from nextlike.errors import NextlikeError


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise NextlikeError(
            f"{extra} needs {' and '.join(missing)}. Install the extra with: pip install 'nextlike[{extra}]'"
        )
