"""Who may ask: this machine, or whoever has the token."""

import re
from hmac import compare_digest
from ipaddress import ip_address
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from nextlike.errors import NextlikeError

_HOST_HEADER = re.compile(r"\[(?P<ipv6>.+)\](?::\d+)?|(?P<name>[^:]+)(?::\d+)?")


class Tokens(NamedTuple):
    read: str | None = None
    write: str | None = None


def check_exposure(host: str, tokens: Tokens) -> None:
    if tokens.read is None and not _is_loopback(host):
        raise NextlikeError(
            f"At the address {host!r} other machines could read users' lists. Set NEXTLIKE_TOKEN or --token to a long "
            "random secret, or leave --host out."
        )
    if not all(token is None or re.fullmatch(r"[!-~]+", token) for token in tokens):
        raise NextlikeError("The token must fit in an HTTP header. Use ASCII letters, digits and signs, and no spaces.")
    if tokens.write is not None and tokens.write == tokens.read:
        raise NextlikeError("The two tokens are the same, so whoever reads could delete. Choose another write token.")


def require_local_name(headers: Headers) -> None:
    """Stop DNS rebinding: a page can point its own domain at 127.0.0.1, but the browser then sends that name."""
    match = _HOST_HEADER.fullmatch(headers.get("host", ""))
    if not match or not _is_loopback(match["ipv6"] or match["name"]):
        raise HTTPException(
            403, "Without a token this server answers only as localhost or 127.0.0.1. Use that name, or set a token."
        )


def require_token(headers: Headers, token: str) -> None:
    if not _has_token(headers, token):
        message = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def require_write_token(headers: Headers, tokens: Tokens) -> None:
    """Wherever reads need a token, writes need another."""
    if tokens.read is not None and tokens.write is None:
        require_token(headers, tokens.read)
        raise HTTPException(403, "This server takes no writes. Start it with NEXTLIKE_WRITE_TOKEN set as well.")
    if tokens.read is not None and _has_token(headers, tokens.read):
        raise HTTPException(403, "This token only reads. Send the write token.")
    if tokens.write is not None:
        require_token(headers, tokens.write)


def _has_token(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and compare_digest(given.strip().encode(), token.encode())


def _is_loopback(host: str) -> bool:
    """Judge by the spelling alone, because what another name resolves to can change."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
