import json
import os
import time
from decimal import Decimal
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.error import HTTPError

import simplejson


class Refused(Exception):
    """No yes came. The text is for the model."""


class Server:
    def __init__(self) -> None:
        url = os.environ.get("SECONDKEY_URL", "").strip().rstrip("/") or "http://127.0.0.1:8000"
        self.url, self.key = url.removesuffix("/api/v1"), os.environ.get("SECONDKEY_KEY", "").strip()
        if not (
            self.key
            and self.key.isascii()
            and self.key.isprintable()
            and url.startswith(("http://", "https://"))
        ):
            raise Refused('Set SECONDKEY_URL, and SECONDKEY_KEY to a key from "secondkey key --agent NAME".')
        # With no handler for redirects, which would take the key elsewhere.
        self.opener = request.OpenerDirector()
        secure = [request.HTTPSHandler()] if url.startswith("https") else []
        for handler in (
            request.ProxyHandler(),
            request.HTTPHandler(),
            *secure,
            request.HTTPDefaultErrorHandler(),
            request.HTTPErrorProcessor(),
        ):
            self.opener.add_handler(handler)

    def call(self, path: str, body: Any = None, *, until: float, patience: float = 5) -> dict[str, Any]:
        """A review. It tries at least once, and again until `until`. Our requests are safe to repeat."""
        while True:
            try:
                review = self._send(f"/reviews{path}", body, patience)
                if isinstance(review, dict) and {"id", "state", "execution", "feedback"} <= review.keys():
                    return review
                trouble = "its reply was not a review"
            except HTTPError as error:
                trouble = _detail(error)
                if error.code < 500 and error.code not in (408, 429) and "Retry-After" not in error.headers:
                    raise Refused(f"Secondkey refused the call: {trouble}") from None
            except (OSError, HTTPException, ValueError) as error:
                trouble = str(getattr(error, "reason", error))
            if time.monotonic() >= until:
                raise Refused(f"Secondkey at {self.url} gave no usable answer: {trouble}")
            time.sleep(0.3)

    def observe(self, call: dict[str, Any], patience: float) -> None:
        """It tries once."""
        try:
            self._send("/observations", {"calls": [call]}, patience)
        except HTTPError as error:
            raise Refused(_detail(error)) from None

    def _send(self, path: str, body: Any, patience: float) -> Any:
        data = None if body is None else simplejson.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        with self.opener.open(
            request.Request(f"{self.url}/api/v1{path}", data, headers), timeout=patience
        ) as reply:
            return loads(reply.read())


def loads(data: bytes) -> Any:
    return json.loads(data, parse_float=Decimal)


def _detail(error: HTTPError) -> str:
    try:
        return str(loads(error.read())["detail"])
    except (OSError, HTTPException, ValueError, KeyError, TypeError):
        return f"HTTP {error.code}"
