"""Requests to the company's sign-in provider, under the same deadline, proxy and CAs as all others."""

from io import BytesIO
from typing import Any

import requests
import urllib3
from django.conf import settings
from requests.adapters import HTTPAdapter

from core import outbound

TIMEOUT_SECONDS = 10


def session() -> requests.Session:
    session = requests.Session()
    for scheme in outbound.PORTS:
        session.mount(f"{scheme}://", _Adapter())
    return session


class _Adapter(HTTPAdapter):
    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        has_own_proxy = requests.utils.select_proxy(request.url, options.get("proxies"))
        if has_own_proxy and not settings.SECONDKEY_OUTBOUND_PROXY:
            # Sign-in also honours HTTPS_PROXY, with every kind of proxy that requests knows.
            options["timeout"] = TIMEOUT_SECONDS / 2
            return super().send(request, *args, **options)
        try:
            reply = outbound.send(
                request.method,
                request.url,
                headers=request.headers,
                body=request.body,
                timeout=TIMEOUT_SECONDS,
                trusted=True,
            )
        except outbound.CallError as error:
            raise requests.ConnectionError(error) from None
        if reply.status >= 500:
            raise requests.ConnectionError(f"The reply was HTTP {reply.status}.")
        headers = {
            name: reply.headers[name] for name in ("Content-Type", "Location") if name in reply.headers
        }
        raw = urllib3.HTTPResponse(BytesIO(reply.body), headers, reply.status, preload_content=False)
        return self.build_response(request, raw)
