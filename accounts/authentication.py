import threading
import time
from collections import Counter
from typing import Any

from django.conf import settings
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from accounts import keys
from accounts.models import Caller, Key
from core.api import longpoll, lookups
from core.errors import TooMany


class _RateCounter:
    """Counts each key's requests in the current second, before any database query."""

    def __init__(self) -> None:
        self.second, self.counts = 0, Counter[str]()
        self.lock = threading.Lock()

    def count(self, key: str) -> None:
        limit, now = settings.SECONDKEY_MAX_REQUESTS_A_SECOND, int(time.time())
        with self.lock:
            if now != self.second:
                self.second, self.counts = now, Counter()
            self.counts[key] += 1
            if self.counts[key] <= limit:
                return
        detail = (
            f"This key is past its limit of {limit:,} requests a second (SECONDKEY_MAX_REQUESTS_A_SECOND)."
        )
        refusal = TooMany(detail, code="too_fast")
        refusal.retry_after = 1
        raise refusal


pace = _RateCounter()


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, Key] | None:
        header = request.META.get("HTTP_AUTHORIZATION", "").split()
        if not header:
            return None
        if len(header) != 2 or header[0].lower() != "bearer":
            raise AuthenticationFailed('Send the key as "Authorization: Bearer KEY".', "invalid_key")
        if not (longpoll.replay_of(request) or lookups.state_of(request).results):
            pace.count(header[1])
        try:
            key = keys.verified(header[1])
        except keys.Refused as error:
            raise AuthenticationFailed(str(error), error.code) from None
        request.META["secondkey.caller"] = key.holder.actor
        return key.holder, key

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = KeyAuthentication
    name = "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
