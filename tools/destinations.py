"""Where the server sends a call. An approval holds for one destination, whatever its credential.

Reviews store these digests. If one is computed differently, their approvals become void.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from core import exactjson

CREDENTIAL = re.compile(
    r"key|code|sig|auth|.*(secret|token|password|signature|(api|access).?key)", re.IGNORECASE
)


class Destination(NamedTuple):
    digest: str
    label: str  # Shown to people. It omits the path, which can hold a credential.


NOWHERE = Destination("", "")


def of_runs(runs: Any) -> Destination:
    match runs:
        case {"http": {"url": url} as settings}:
            host = [value for name, value in settings.get("headers", {}).items() if name.lower() == "host"]
            return of_url(url, "http", *host)
        case {"llm": settings}:
            return of_url(settings["base_url"], "llm", settings["model"])
        case {"python": function}:
            return Destination(exactjson.digest(["python", function]), function)
    return NOWHERE


def of_url(url: str, *details: str) -> Destination:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    query = [
        pair for pair in parse_qsl(parts.query, keep_blank_values=True) if not CREDENTIAL.fullmatch(pair[0])
    ]
    digest = exactjson.digest([parts.scheme, host, parts.path, sorted(query), *details])
    return Destination(digest, host or url.partition("?")[0])
