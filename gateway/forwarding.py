"""Making a claimed call to the server behind, while its lease is renewed."""

import asyncio
import secrets
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple

import httpx
from django.utils import timezone

from calls import making
from core import display, tracing
from core.outbound import CallError, Refused, Unclear
from gateway import pins, upstream
from gateway.exchange import Exchange, in_thread, outcome_threads
from gateway.services import CALL_SECONDS, Step
from gateway.sessions import Paused
from secondkey.mcp import messages, outcomes, transport
from secondkey.mcp.messages import Message
from secondkey.mcp.session import OWN_ID
from secondkey.mcp.streams import Stream
from secondkey.protocol import NEVER_SENT
from tools.runners.base import as_result

OBSERVED_PARAMS = ("name", "arguments", "_meta", "requestState", "inputResponses")


class NoSession(Refused):
    """The server has forgotten the client's session, as after a restart."""


class Sent(NamedTuple):
    reply: Message
    has_begun: bool  # The tool showed signs of running before the reply.
    was_refused: bool  # The reply came with a 4xx.


def upstream_id(client_id: Any) -> str:
    """Marked as ours, so that no request of the client's own can be mistaken for it."""
    return f"{OWN_ID}{client_id!r}"


async def forward(
    exchange: Exchange, request: Message, step: Step, paused: Paused | None
) -> tuple[Message, Any]:
    """Return the reply for the client, and the result or CallError for the record.

    It goes on if the client leaves, so that the record has the true outcome.
    """
    assert step.lease
    call, ready = step.lease.call, step.lease.ready
    if call.due_at <= timezone.now():
        return _failure(Refused("The gateway was held up until its lease had run out."))
    about = {"secondkey.target": call.target, "secondkey.attempt": call.number}
    with tracing.span("call", ready.traceparent, kind="CLIENT", attributes=about):
        task = asyncio.ensure_future(_send(exchange, _approved(request, step, paused), step.holds_result))
    while not (await asyncio.wait([task], timeout=making.HEARTBEAT_SECONDS))[0]:
        await in_thread(partial(making.renew, call), outcome_threads)
    try:
        reply, has_begun, was_refused = task.result()
    except CallError as error:
        return _failure(Unclear(str(error)) if paused else error)
    status, said = outcomes.of_reply(reply, has_begun=has_begun or bool(paused))
    if status == "succeeded":
        return reply, as_result(pins.storable(reply["result"])) if step.holds_result else said
    did_not_run = status == "failed" or (was_refused and not paused)
    return reply, (Refused if did_not_run else Unclear)(display.as_text(said))


async def forward_observed(exchange: Exchange, request: Message) -> Message:
    params = {name: value for name, value in messages.params_of(request).items() if name in OBSERVED_PARAMS}
    try:
        sent = await _send(exchange, messages.request(upstream_id(request["id"]), "tools/call", params))
    except NoSession:
        raise upstream.SessionEnded from None
    except CallError as error:
        return _failure(error)[0]
    return sent.reply


def _approved(request: Message, step: Step, paused: Paused | None) -> Message:
    """The request as it was approved. Of the client's, only `_meta` and asked-for input are kept."""
    review, given = step.review, messages.params_of(request)
    params = {"name": review.tool.partition(".")[2], "arguments": review.arguments}
    params |= {"_meta": given["_meta"]} if "_meta" in given else {}
    if paused:
        params |= {"inputResponses": given["inputResponses"]} if "inputResponses" in given else {}
        params |= {} if paused.state is None else {"requestState": paused.state}
    # With an id that it could guess, a client could get a held result as the answer to another call.
    id = upstream_id(secrets.token_hex(16) if step.holds_result else request["id"])
    return messages.request(id, "tools/call", params)


async def _send(exchange: Exchange, request: Message, holds_result: bool = False) -> Sent:
    headers, has_begun, response = _headers(exchange, request), False, None
    try:
        to = exchange.upstream
        async with asyncio.timeout(CALL_SECONDS), to.post(request, headers) as response:
            if response.status_code == 404 and "Mcp-Session-Id" in headers:
                raise NoSession("The MCP server had ended the client's session.")
            if response.status_code in upstream.NOT_LET_IN:
                upstream.check_not_refused(response)  # Its own words could quote our credential.
            replies: Any = to.replies(response, headers)
            async with aclosing(replies):
                async for message in replies:
                    if "method" in message:
                        has_begun = True
                        await _pass_back(exchange, message, holds_result)
                    elif message.get("id") in (request["id"], None) or not Stream.is_carried_by(response):
                        return Sent(message, has_begun, response.is_client_error)
    except upstream.BadGateway as problem:
        raise Refused(problem.detail) from None
    except TimeoutError:
        raise Unclear(f"The MCP server gave no answer in {CALL_SECONDS} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        never_left = response is None and isinstance(error, (*NEVER_SENT, httpx.InvalidURL))
        raise (Refused if never_left else Unclear)(upstream.unreachable(error).detail) from None
    said = f"The MCP server answered HTTP {response.status_code}, with no result."
    raise (Unclear if transport.may_have_run(response) else Refused)(said)


def _headers(exchange: Exchange, request: Message) -> dict[str, str]:
    if messages.is_stateless(request):
        definition = exchange.connection.server.available(request["params"]["name"]) or {}
        headers = transport.routing(request, definition.get("inputSchema"))
    else:
        kept = ("Mcp-Session-Id", "Mcp-Protocol-Version")
        headers = {name: value for name, value in exchange.upstream_headers.items() if name in kept}
    return headers | ({tracing.HEADER: parent} if (parent := tracing.current()) else {})


async def _pass_back(exchange: Exchange, message: Message, holds_result: bool) -> None:
    """Progress, logs and questions could all quote a result that is to be held."""
    if exchange.can_stream and not holds_result:
        await exchange.stream(message)
    elif "id" in message:
        refusal = messages.error(message["id"], messages.INVALID_REQUEST, "The client cannot be asked.")
        with suppress(upstream.BadGateway):  # The tool is running, and its own stream says how it ends.
            await upstream.ask(exchange.upstream, refusal, exchange.upstream_headers)


def _failure(error: CallError) -> tuple[Message, CallError]:
    effect = "may or may not have run" if isinstance(error, Unclear) else "did not run"
    return messages.text_result(f"The call {effect}. {error}"), error
