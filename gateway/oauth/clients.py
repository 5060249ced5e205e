"""Registering a client (RFC 7591). Anyone may, so nothing is stored: its id is its details, signed."""

import secrets
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.core import signing
from rest_framework import serializers

from core import display
from core.validation import Text

SALT = "oauth client"
LOOPBACK = ("127.0.0.1", "::1", "localhost")
# A browser would run or open these itself, and not hand them to an app.
UNSAFE_SCHEMES = ("", "about", "blob", "data", "file", "ftp", "javascript", "vbscript", "ws", "wss")


class Client(NamedTuple):
    client_id: str
    name: str
    redirect_uris: list[str]

    def may_return_to(self, uri: str) -> bool:
        return _is_safe(uri) and _without_loopback_port(uri) in map(
            _without_loopback_port, self.redirect_uris
        )


class Registration(serializers.Serializer[Any]):
    client_name = Text(max_length=200, required=False, allow_blank=True, allow_null=True)
    redirect_uris = serializers.ListField(child=Text(max_length=300), min_length=1, max_length=10)

    def validate_redirect_uris(self, uris: list[str]) -> list[str]:
        if not all(map(_is_safe, uris)):
            raise serializers.ValidationError(
                "Use https, http on localhost, or an app's own scheme, with no user name and no fragment."
            )
        return uris


def register(redirect_uris: list[str], client_name: str | None = None) -> Client:
    name = display.one_line(client_name or "", 60) or "An MCP client"
    client_id = signing.dumps([name, redirect_uris, secrets.token_hex(8)], salt=SALT, compress=True)
    return Client(client_id, name, redirect_uris)


def find(client_id: str) -> Client | None:
    try:
        name, redirect_uris, _ = signing.loads(client_id, salt=SALT)
    except signing.BadSignature:
        return None
    return Client(client_id, name, redirect_uris)


def place_of(uri: str) -> str:
    """Where a redirect leads, in words. A client can claim any name, but not any place."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https"):
        return f"the app on this device that opens {parts.scheme}: links"
    return "a program on this device" if parts.hostname in LOOPBACK else str(parts.hostname)


def _is_safe(uri: str) -> bool:
    if not (uri.isascii() and uri.isprintable()) or any(each in uri for each in "#\\ "):
        return False
    try:
        parts = urlsplit(uri)
        _ = parts.port
    except ValueError:
        return False
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        return False
    has_host = bool(parts.hostname) or parts.scheme != "https"
    return has_host and parts.scheme not in UNSAFE_SCHEMES and "@" not in parts.netloc


def _without_loopback_port(uri: str) -> str:
    """A program listens on whichever port is free (RFC 8252)."""
    parts = urlsplit(uri)
    return parts._replace(netloc=str(parts.hostname)).geturl() if parts.scheme == "http" else uri
