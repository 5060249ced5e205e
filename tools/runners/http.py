import re
from typing import Any

from rest_framework import serializers

from core import exactjson, outbound
from core.validation import Strict, Text
from core.variables import resolve
from tools.runners.base import Invocation, Url
from tools.runners.replies import Binary, content_of

WEB_PAGE = re.compile(rb"\s*<(!doctype\s+)?html", re.IGNORECASE)


class Settings(Strict):
    url = Url()
    headers = serializers.DictField(child=Text(), required=False)


def run(settings: dict[str, Any], call: Invocation, *, secret: str) -> Any:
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
    reply.check(maybe_ran=call.maybe_ran)
    if WEB_PAGE.match(reply.body):
        raise outbound.Unclear(
            f"The reply was HTTP {reply.status}, but a web page. A proxy or a sign-in page may have sent it."
        )
    content = content_of(reply)
    return content.as_result() if isinstance(content, Binary) else content
