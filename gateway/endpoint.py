"""The ASGI app at /mcp/NAME. It stands beside Django's own handler, which cannot stream."""

import logging
import time
from functools import partial
from urllib.parse import quote

from django.conf import settings
from django.db import DatabaseError, InterfaceError
from django.http.request import split_domain_port, validate_host

from core import exactjson, tracing
from core.api.asgi import Receive, Scope, Send
from core.errors import Forbidden, Invalid, Problem, Unavailable
from core.links import base_url
from gateway import calling, forwarding, relay, services
from gateway.exchange import Exchange, in_thread
from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.mcp.session import OWN_ID

logger = logging.getLogger(__name__)

MEMBERS = ("jsonrpc", "id", "method", "params", "result", "error")


class NotAllowed(Problem):
    status = 405
    code = "method_not_allowed"


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    body = (await receive()).get("body", b"")  # All of it. Only a disconnect can follow.
    exchange = Exchange(scope, scope["path"].removeprefix("/mcp/").removesuffix("/"), receive, send)
    message, started = None, time.perf_counter()
    try:
        with tracing.span(f"{exchange.method} mcp", exchange.headers.get(tracing.HEADER), kind="SERVER"):
            _check_origin(exchange)
            await exchange.open()
            message = await _read(body) if exchange.method == "POST" else None
            await _route(exchange, message)
    except Problem as problem:
        await _refuse(exchange, message, problem)
    except (DatabaseError, InterfaceError):
        logger.warning("The gateway could not use the database.", exc_info=True)
        await _refuse(exchange, message, Unavailable("Secondkey cannot reach its database. Try again."))
    finally:
        exchange.gone.cancel()
        _log(exchange, time.perf_counter() - started)


def _log(exchange: Exchange, seconds: float) -> None:
    fields = {"route": "mcp", "method": exchange.method, "status": exchange.status}
    if known := getattr(exchange, "connection", None):
        caller = known.caller.actor
        fields |= {"subject": known.server.name, "caller": f"{caller.kind} {caller.name}"}
    logger.info("request", extra={"fields": fields | {"ms": round(seconds * 1000, 1)}})


def _check_origin(exchange: Exchange) -> None:
    """A web page on another site must not reach the gateway through a browser."""
    if exchange.method not in ("GET", "POST", "DELETE"):
        raise NotAllowed("Use POST, GET or DELETE.")
    hosts = [exchange.headers.get("host", "")]
    if origin := exchange.headers.get("origin"):
        hosts.append(origin.partition("://")[2])
    if not all(validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS) for host in hosts):
        raise Forbidden("This host or origin is not the server's own.")


async def _read(body: bytes) -> Message:
    """Only what was read here is sent on, so no other parser can find a second meaning in it."""
    parse = partial(exactjson.parse, body.decode(errors="replace"))
    given = await in_thread(parse) if len(body) > exactjson.LARGE else parse()
    if not isinstance(given, dict) or not isinstance(given.get("id"), str | int | None):
        raise Invalid("Send one JSON-RPC message, and no batch.")
    if not isinstance(given.get("method", ""), str) or str(given.get("id")).startswith(OWN_ID):
        raise Invalid(f'The method must be text, and the id cannot begin with "{OWN_ID}".')
    return {name: given[name] for name in MEMBERS if name in given}


async def _route(exchange: Exchange, message: Message | None) -> None:
    method, params = (message or {}).get("method", ""), messages.params_of(message or {})
    if message and method.strip().lower() == "tools/call":
        is_whole = isinstance(params.get("name"), str) and isinstance(params.get("arguments"), dict | None)
        if message.get("id") is None or not is_whole:
            raise Invalid("A call needs an id, a name, and an object of arguments.")
        return await calling.ToolCall(exchange, message).answer()
    if method.startswith("tasks/"):
        raise Invalid("The gateway runs no call as a task.")
    has_session = exchange.session and exchange.session.upstream
    if method == "notifications/cancelled":
        await in_thread(partial(services.cancel, calling.request_digest(exchange, params.get("requestId"))))
        # Without a session, the server behind could not tell whose request is meant.
        if not has_session:
            return await _accept(exchange, 202)
        params["requestId"] = forwarding.upstream_id(params.get("requestId"))
    if exchange.method == "DELETE" and exchange.session and not has_session:
        return await _accept(exchange, 200)
    return await relay.pass_on(exchange, message)


async def _accept(exchange: Exchange, status: int) -> None:
    await exchange.begin(status, {"Content-Length": "0"})
    await exchange.write(b"", is_last=True)


def _how_to_sign_in(exchange: Exchange) -> str:
    metadata = f"{base_url()}/.well-known/oauth-protected-resource/mcp/{quote(exchange.name)}"
    error = ', error="invalid_token"' if "authorization" in exchange.headers else ""
    return f'Bearer resource_metadata="{metadata}"{error}'


async def _refuse(exchange: Exchange, message: Message | None, problem: Problem) -> None:
    code = messages.INTERNAL_ERROR if problem.status >= 500 else messages.INVALID_REQUEST
    code = messages.PARSE_ERROR if problem.code == "malformed_json" else code
    headers = {"WWW-Authenticate": _how_to_sign_in(exchange)} if problem.status == 401 else {}
    await exchange.answer(
        messages.error((message or {}).get("id"), code, problem.detail), problem.status, headers
    )
