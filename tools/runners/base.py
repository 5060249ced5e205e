from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from rest_framework import serializers

from core import exactjson
from core.validation import Text
from core.variables import ENV_PREFIX
from secondkey import values


class Invocation(NamedTuple):
    """What a runner is given for one attempt at a call."""

    input: dict[str, Any]
    key: str  # The same for every attempt at this input.
    timeout: float
    maybe_ran: bool = False  # An earlier attempt under this key ended with an unclear outcome.


class Url(Text):
    def to_internal_value(self, data: Any) -> str:
        url = super().to_internal_value(data)
        try:
            usable = urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname
        except ValueError:
            usable = False
        if not (usable or url.startswith(ENV_PREFIX)):
            raise serializers.ValidationError("Expected a URL that starts with http:// or https://.")
        return url


def as_result(value: Any) -> Any:
    """Any Python value as exact JSON. The call has happened, so nothing is refused."""
    try:
        text = exactjson.dumps(values.to_json(value, "result", lenient=True))
    except Exception as error:
        return {"unreadable": True, "error": f"The result has no JSON form ({type(error).__name__})."}
    if len(text) > settings.SECONDKEY_MAX_BODY_BYTES:
        return shortened(text)
    return read_result(text)


def read_result(text: str) -> Any:
    return exactjson.parse(text, escape=True)


def shortened(text: str) -> dict[str, Any]:
    return {"truncated": True, "limit_bytes": settings.SECONDKEY_MAX_BODY_BYTES, "beginning": text[:10_000]}
