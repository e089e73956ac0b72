"""URLs of databases and object stores, and keeping their passwords out of everything that is shown or stored."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

_SCHEME = r"(?:jdbc:)?[A-Za-z][A-Za-z0-9+_]{1,31}"
_START = re.compile(rf"({_SCHEME})://")
# A URL ends at a space, unless that is in its password: after a colon that no port follows, and before an @.
_URL_IN_TEXT = re.compile(rf"\b{_SCHEME}://(?:[^\s:/]*:(?!\d*[\s/,:?.])[^\n@]{{0,256}}@)?\S+")
_PASSWORD_SETTING = re.compile(r"\b(password|pwd)=(?:'[^']*'|[^\s;&]+)", re.IGNORECASE)  # as libpq and ODBC take it
_HOST = r"(?:\[[\w:.%]*\]|[^:/?@,\[]*)(?::\d*)?"
_USER = r"(?P<user>[^:/?]*)"
_QUERY = r"\?[\w-]+="
_WITHOUT_PASSWORD = re.compile(rf"(?:{_USER}@)?(?P<rest>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?(?:{_QUERY}.*)?)", re.DOTALL)
# The password runs to the last @ before the query.
_WITH_PASSWORD = re.compile(rf"{_USER}:(?P<password>[^@]*(?:@(?:(?!{_QUERY})[^@])*)*)@(?P<rest>.*)", re.DOTALL)
_QUERY_START = re.compile(r"\?(?=[\w-]+=)")
_NEXT_PARAMETER = re.compile(r"&(?=[\w-]+=)")
_UNESCAPED = "/:,()'"
_SECRET_NAME = re.compile(r"pass(?!file)|pwd|secret|token|sig|credential|_key$", re.IGNORECASE)


@dataclass(frozen=True)
class Url:
    """The parts of a URL. Its `str` and `repr` hold no password.

    Attributes:
        scheme: In lower case.
        user: As it was written, or empty.
        location: The host and the path, as they were written.
        parameters: The decoded parameters of the query, other than secrets.
        secrets: The decoded password, and any parameter that is named like one.
    """

    scheme: str
    user: str
    location: str
    parameters: dict[str, str]
    secrets: dict[str, str] = field(repr=False)

    def __str__(self) -> str:
        login = f"{self.user}@" if self.user else ""
        query = "&".join(f"{name}={quote(value, safe=_UNESCAPED)}" for name, value in self.parameters.items())
        return f"{self.scheme}://{login}{self.location}{'?' if query else ''}{query}"


def get_scheme(value: object) -> str | None:
    """The scheme in lower case, if `value` is a string that starts as a URL does."""
    start = _START.match(value) if isinstance(value, str) else None
    return start[1].lower() if start else None


def parse_url(text: str) -> Url:
    """Split a string that has a scheme.

    People leave `@`, `/`, `?` and `#` in a password unescaped. `urlsplit` and libpq then take part of the password for
    the host or the port, and print it in their errors.
    """
    scheme, _, rest = text.partition("://")
    match = _WITHOUT_PASSWORD.fullmatch(rest) or _WITH_PASSWORD.fullmatch(rest)
    parts = match.groupdict("") if match else {"user": "", "rest": rest}
    secrets = {"password": unquote(parts["password"])} if parts.get("password") else {}
    location, *query = _QUERY_START.split(parts["rest"], maxsplit=1)
    parameters: dict[str, str] = {}
    for pair in _NEXT_PARAMETER.split(query[0]) if query else ():
        name, _, value = pair.partition("=")
        (secrets if _SECRET_NAME.search(name) else parameters)[name] = unquote(value)
    return Url(scheme=scheme.lower(), user=parts["user"], location=location, parameters=parameters, secrets=secrets)


def hide_password(text: str) -> str:
    """A URL without its password. Any other string, such as a path, is returned as it is."""
    if get_scheme(text) is None:
        return text
    url = parse_url(text)
    is_masked = all(set(secret) == {"*"} for secret in url.secrets.values())
    return text if is_masked else str(url)


def hide_passwords_in(message: str) -> str:
    """A message, without the password of any URL or connection string in it."""
    without_logins = _URL_IN_TEXT.sub(lambda match: hide_password(match[0]), message)
    return _PASSWORD_SETTING.sub(r"\1=***", without_logins)
