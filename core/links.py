"""Absolute links, for mail and for the API."""

from typing import Any

from django.conf import settings
from django.urls import reverse

DEFAULT_ADDRESS = "http://127.0.0.1:8000"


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
