"""The libraries that only some commands need."""

from importlib.util import find_spec

from nextlike.errors import NextlikeError


def require(extra: str, *modules: str) -> None:
    """Refuse unless the modules of this pip extra are installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise NextlikeError(
            f"{extra} needs {' and '.join(missing)}. Install the extra with: pip install 'nextlike[{extra}]'"
        )
