"""The routes that an MCP client finds by itself, and the page on which a person allows it."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from csp.decorators import csp_replace
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from accounts.callers import SignedInRequest
from core import exactjson
from core.db.transactions import atomic
from core.errors import Forbidden, Invalid, Problem
from core.links import base_url, link
from gateway.models import McpServer, servers
from gateway.oauth import clients, services

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MAX_REGISTRATION_BYTES = 20_000
WHAT_CLIENTS_MAY_DO = {"grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"]}

# Browsers apply `form-action` to the redirect back to the client too.
lets_forms_leave: Any = csp_replace({"form-action": None})


@require_GET
def resource_metadata(request: HttpRequest, name: str) -> HttpResponse:
    """RFC 9728. It answers for any name, so it tells a stranger nothing about which servers exist."""
    return JsonResponse(
        {
            "resource": McpServer(name=name).endpoint,
            "authorization_servers": [base_url()],
            "bearer_methods_supported": ["header"],
        }
    )


@require_GET
def server_metadata(request: HttpRequest) -> HttpResponse:
    """RFC 8414."""
    routes = ("authorization", "token", "registration", "revocation")
    return JsonResponse(
        {
            "issuer": base_url(),
            **{f"{route}_endpoint": link(f"oauth-{route}") for route in routes},
            **{f"{name}_supported": value for name, value in WHAT_CLIENTS_MAY_DO.items()},
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
            "revocation_endpoint_auth_methods_supported": ["none"],
            "authorization_response_iss_parameter_supported": True,
        }
    )


@csrf_exempt
@require_POST
def register(request: HttpRequest) -> HttpResponse:
    try:
        if len(request.body) > MAX_REGISTRATION_BYTES:
            raise Invalid(f"A registration has at most {MAX_REGISTRATION_BYTES:,} bytes.")
        form = clients.Registration(data=exactjson.parse(request.body.decode(errors="replace")))
    except Problem as problem:
        return _error("invalid_client_metadata", problem.detail)
    if not form.is_valid():
        code = "invalid_redirect_uri" if "redirect_uris" in form.errors else "invalid_client_metadata"
        return _error(code, exactjson.dumps(form.errors))
    client = clients.register(**form.validated_data)
    given = {"client_id": client.client_id, "client_name": client.name, "redirect_uris": client.redirect_uris}
    return JsonResponse(given | WHAT_CLIENTS_MAY_DO | {"token_endpoint_auth_method": "none"}, status=201)


@never_cache
@login_required
@require_http_methods(["GET", "POST"])
@lets_forms_leave
def authorize(request: SignedInRequest) -> HttpResponse:
    from oauthlib.common import add_params_to_uri
    from oauthlib.oauth2 import OAuth2Error

    uri = f"?{urlencode(list(request.GET.items()))}"
    try:
        _, asked = _provider().validate_authorization_request(uri)
        server = _server_for(request)
    except OAuth2Error as error:
        # Anyone can register an address, so we lead nobody there before they have seen it.
        return _explain(request, Invalid(f"The client's request is not valid. {error.description}"))
    except Problem as problem:
        return _explain(request, problem)
    if request.method == "GET":
        about = {"client": asked["request"].client, "place": clients.place_of(asked["redirect_uri"])}
        return render(
            request, "gateway/allow.html", about | {"server": server, "days": services.LIFETIME.days}
        )
    if "allow" in request.POST:
        who = {"user": request.user, "server": server}
        back = _provider().create_authorization_response(uri, credentials=who)[0]["Location"]
    else:
        state = [("state", asked["state"])] if asked["state"] else []
        back = add_params_to_uri(asked["redirect_uri"], [("error", "access_denied"), *state])
    # Django's own redirect refuses an app's scheme.
    return HttpResponse(status=303, headers={"Location": add_params_to_uri(back, [("iss", base_url())])})


@csrf_exempt
@require_POST
def token(request: HttpRequest) -> HttpResponse:
    with atomic():
        return _answer(_provider().create_token_response, request)


@csrf_exempt
@require_POST
def revoke(request: HttpRequest) -> HttpResponse:
    return _answer(_provider().create_revocation_response, request)


def _provider() -> Any:
    from gateway.oauth.provider import server  # oauthlib is slow to import, and few processes need it.

    return server


def _server_for(request: SignedInRequest) -> McpServer:
    resource = request.GET.get("resource")
    if not resource:
        raise Invalid("The client did not say which MCP server it wants. Update it, or give it a key.")
    server = next((each for each in servers().values() if each.is_at(resource)), None)
    if not (server and server.admits(request.user)):
        raise Forbidden(f"You may not use an MCP server at {resource}. Ask an administrator.")
    return server


def _answer(endpoint: Callable[..., Any], request: HttpRequest) -> HttpResponse:
    from oauthlib.oauth2 import OAuth2Error

    try:
        headers, body, status = endpoint("", "POST", urlencode(list(request.POST.items())), FORM)
    except OAuth2Error as error:
        return _error(error.error, error.description)
    return HttpResponse(body, status=status, headers=headers)


def _error(code: str, description: str) -> HttpResponse:
    return JsonResponse({"error": code, "error_description": description}, status=400)


def _explain(request: HttpRequest, problem: Problem) -> HttpResponse:
    return render(request, "error.html", problem.document(), status=problem.status)
