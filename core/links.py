"""Absolute links, for mail and for the API."""

from functools import cache
from typing import Any
from uuid import UUID

from django.conf import settings
from django.urls import reverse

DEFAULT_ADDRESS = "http://127.0.0.1:8000"
NO_ID = UUID(int=0)


def base_url() -> str:
    if settings.SECONDKEY_BASE_URL:
        return settings.SECONDKEY_BASE_URL
    try:
        return (settings.SECONDKEY_HOME / "address").read_text() or DEFAULT_ADDRESS
    except FileNotFoundError:
        return DEFAULT_ADDRESS


def remember_address(url: str) -> None:
    """Let workers and commands link to the address that is being served."""
    (settings.SECONDKEY_HOME / "address").write_text(url)


def link(view: str, *args: Any) -> str:
    return base_url() + reverse(view, args=args)


def page_of(route: str, row_id: UUID) -> str:
    """Like `reverse`, which is slow for something that every reply holds."""
    return _pattern(route).replace(str(NO_ID), str(row_id))


@cache
def _pattern(route: str) -> str:
    return reverse(route, args=[NO_ID])
