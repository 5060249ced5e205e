"""What oauthlib asks of us. It runs the protocol: the code flow with PKCE, refreshing, and revoking."""

import re
from typing import Any

from oauthlib.oauth2 import InvalidRequestError, RequestValidator, WebApplicationServer

from gateway.oauth import clients, services

CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")

Request = Any  # oauthlib's own, which carries whatever is set on it.


class Validator(RequestValidator):
    """Every client is public, so it proves nothing but its id. There are no scopes."""

    def validate_client_id(self, client_id: str, request: Request) -> bool:
        request.client = clients.find(client_id or "")
        return request.client is not None

    authenticate_client_id = validate_client_id

    def client_authentication_required(self, request: Request) -> bool:
        return False

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Request) -> bool:
        return request.client.may_return_to(redirect_uri)

    def get_default_redirect_uri(self, client_id: str, request: Request) -> str | None:
        first, *others = request.client.redirect_uris
        return None if others else first

    def validate_response_type(self, client_id: str, response_type: str, *_: Any) -> bool:
        return response_type == "code"

    def validate_grant_type(self, client_id: str, grant_type: str, *_: Any) -> bool:
        return grant_type in ("authorization_code", "refresh_token")

    def is_pkce_required(self, client_id: str, request: Request) -> bool:
        return True

    def get_default_scopes(self, *_: Any) -> list[str]:
        return []

    get_original_scopes = get_default_scopes

    def validate_scopes(self, *_: Any) -> bool:
        return True

    is_within_original_scope = validate_scopes

    def save_authorization_code(self, client_id: str, code: dict[str, str], request: Request) -> None:
        services.allow(
            request.server,
            actor=request.user,
            code=code["code"],
            client_id=client_id,
            client_name=request.client.name,
            redirect_uri=request.redirect_uri,
            code_challenge=request.code_challenge,
        )

    def validate_code(self, client_id: str, code: str, client: clients.Client, request: Request) -> bool:
        request.connection = services.redeem(code, client_id, is_code=True)
        return _is_for_its_server(request)

    def validate_refresh_token(self, token: str, client: clients.Client, request: Request) -> bool:
        request.connection = services.redeem(token, client.client_id, is_code=False)
        return _is_for_its_server(request)

    def get_code_challenge(self, code: str, request: Request) -> str:
        return request.connection.code_challenge

    def get_code_challenge_method(self, code: str, request: Request) -> str:
        return "S256"

    def confirm_redirect_uri(self, client_id: str, code: str, uri: str, _: Any, request: Request) -> bool:
        return uri == request.connection.redirect_uri

    def save_bearer_token(self, token: dict[str, str], request: Request) -> None:
        services.store_tokens(request.connection, token["access_token"], token["refresh_token"])

    def invalidate_authorization_code(self, *_: Any) -> None:
        """A connection that has tokens refuses its code."""

    def revoke_token(self, token: str, hint: str, request: Request) -> None:
        connection = services.with_any_token(token)
        if connection and connection.client_digest == services.digest(request.client_id):
            services.revoke(connection, actor=connection.user.actor)


def _is_for_its_server(request: Request) -> bool:
    if not request.connection:
        return False
    resource = dict(request.decoded_body).get("resource")
    return not resource or request.connection.server.is_at(resource)


def _check_challenge(request: Request) -> dict[str, Any]:
    if request.code_challenge_method != "S256" or not CHALLENGE.fullmatch(request.code_challenge):
        raise InvalidRequestError("The client must use PKCE with S256.", request=request)
    return {}


server = WebApplicationServer(
    Validator(),
    token_generator=services.new_token,
    token_expires_in=int(services.TOKEN_LIFETIME.total_seconds()),
)
server.auth_grant.custom_validators.post_auth.append(_check_challenge)
