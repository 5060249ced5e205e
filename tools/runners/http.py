from typing import Any

from rest_framework import serializers

from core import documents, exactjson, outbound
from core.errors import Invalid
from core.validation import Strict, Text
from tools.runners.base import Call, Url, read_result, resolve, shortened


class Settings(Strict):
    url = Url()
    headers = serializers.DictField(child=Text(), required=False)


def run(settings: dict[str, Any], call: Call, *, secret: str) -> Any:
    body = exactjson.dumps(call.input)
    headers = {
        **{name: resolve(value) for name, value in settings.get("headers", {}).items()},
        **outbound.signature(secret, call.key, body),
        "Content-Type": "application/json",
        "Idempotency-Key": call.key,
    }
    url = resolve(settings["url"])
    reply = outbound.send(
        "POST", url, headers=headers, body=body.encode(), timeout=call.timeout, trusted=True
    )
    return json_of(reply.check())


def json_of(reply: outbound.Reply) -> Any:
    if not reply.is_whole:
        return shortened(reply.body[:40_000].decode(errors="replace"))
    try:
        return read_result(documents.decode(reply.body)) if reply.body.strip() else None
    except Invalid as error:
        raise outbound.Unclear(f"The reply was HTTP {reply.status}, but unreadable. {error.detail}") from None
