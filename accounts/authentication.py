from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from accounts import keys
from accounts.models import Caller, Key


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, Key] | None:
        header = request.META.get("HTTP_AUTHORIZATION", "").split()
        if not header:
            return None
        if len(header) != 2 or header[0].lower() != "bearer":
            raise AuthenticationFailed('Send the key as "Authorization: Bearer KEY".', "invalid_key")
        key = keys.find(header[1])
        if key is None:
            raise AuthenticationFailed("This server does not know that key.", "invalid_key")
        if key.revoked_at:
            raise AuthenticationFailed("That key has been revoked.", "revoked_key")
        if not key.holder.is_active:
            raise AuthenticationFailed("That key's holder has been deactivated.", "inactive_holder")
        return key.holder, key

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = KeyAuthentication
    name = "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
