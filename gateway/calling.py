"""One `tools/call` request: wait for the review, make the call, and answer.

A tool starts only while a request waits for it, so it cannot run after the client has given up.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from core import display, tracing
from core.errors import Conflict, Invalid, TooMany
from core.wakeups import hub
from gateway import forwarding, listings, services, sessions, upstream
from gateway.exchange import Exchange, in_thread, outcome_threads
from gateway.services import Asked, Step
from reviews.feedback import feedback_on
from reviews.models import Execution, Review
from reviews.policy.precedent import WHOLE_DAY
from reviews.services.results import WITHHELD
from secondkey.mcp import messages, transport
from secondkey.mcp.messages import Message
from secondkey.mcp.proxy import HOLD_SECONDS, SHORT_HOLD_SECONDS
from secondkey.mcp.session import OWN_ID

PROGRESS_SECONDS = 5
RUN_HEADER = "Secondkey-Run-Id"
HEADER_MISMATCH = -32020


def request_digest(exchange: Exchange, request_id: Any) -> str:
    """Outside a session, ids are not unique, and a client cancels by hanging up."""
    return exchange.connection.digest(
        exchange.session.nonce if exchange.session else time.time_ns(), request_id
    )


def _run_id(exchange: Exchange) -> str:
    """A grant covers one run: the one that the client names, its session, or else its day."""
    name = exchange.headers.get(RUN_HEADER) or (exchange.session and exchange.session.nonce)
    digest = exchange.connection.digest(name or str(timezone.now().date()))
    return f"{'' if name else WHOLE_DAY}mcp-{digest[:24]}"


class ToolCall:
    def __init__(self, exchange: Exchange, request: Message) -> None:
        self.exchange, self.request = exchange, request
        self.params = messages.params_of(request)
        session, info = exchange.session, messages.meta_of(request).get(messages.CLIENT)
        client = session.client if session else isinstance(info, dict) and info.get("name")
        self.until = time.monotonic() + (SHORT_HOLD_SECONDS if client == "mcp" else HOLD_SECONDS)
        self.asked = Asked(
            self.params["name"],
            self.params.get("arguments") or {},
            request_digest(exchange, request["id"]),
            _run_id(exchange),
            tracing.current(),
        )
        self.beats = 0

    async def answer(self) -> None:
        status = 200
        try:
            await listings.refresh_pins(self.exchange)
            if self._has_wrong_headers():
                status, reply = (
                    400,
                    messages.error(None, HEADER_MISMATCH, "A header does not match the body."),
                )
            else:
                reply = await self._reply()
        except (Conflict, Invalid, TooMany, upstream.BadGateway) as problem:
            reply = messages.text_result(f"The call to {self.asked.tool} did not run. {problem.detail}")
        if isinstance(reply.get("result"), dict) and messages.is_stateless(self.request):
            reply["result"].setdefault("resultType", "complete")
        await self.exchange.answer(reply | {"jsonrpc": "2.0", "id": self.request["id"]}, status)

    def _has_wrong_headers(self) -> bool:
        """The gateway makes these headers anew, so the server behind could not notice."""
        if not messages.is_stateless(self.request):
            return False
        schema = (self.exchange.connection.server.available(self.asked.tool) or {}).get("inputSchema")
        expected = transport.routing(self.request, schema)
        return any(self.exchange.headers.get(name) != value for name, value in expected.items())

    async def _reply(self) -> Message:
        exchange, since = self.exchange, hub.now()
        self._check_available()
        if paused := sessions.paused_by(exchange.connection, self.params.get("requestState")):
            step = await in_thread(partial(services.resume, paused.review_id, paused.number))
            if step.obstacle:
                return messages.text_result(f"The call has begun, but cannot go on. {step.obstacle}")
        elif begun := await in_thread(partial(services.begin, exchange.connection, self.asked)):
            step = begun
        else:
            return await forwarding.forward_observed(exchange, self.request)
        while True:
            if step.lease:
                since = hub.now()
                reply, review = await self._make(step, paused)
                if reply:
                    return reply
                step = Step(review)
            if services.has_ended(step.review):
                return _ending(step.review)
            can_start = services.is_approved(step.review) and not step.obstacle
            if can_start:
                await self._check_upstream()
            elif not await self._wait(step, since):
                return messages.text_result(_still_waiting(step, self.asked.tool))
            since = hub.now()
            step = await exchange.as_caller(partial(self._look_again, step.review, can_start))

    def _look_again(self, review: Review, may_start: bool, _: object) -> Step:
        if self.exchange.gone.done():
            raise services.Replaced
        if may_start:
            self._check_available()
        return services.look_again(review.pk, self.asked, may_start=may_start)

    def _check_available(self) -> None:
        server, tool = self.exchange.connection.server, self.asked.tool
        if tool in server.offered:
            raise Conflict("The tool is new or has changed, and an administrator has yet to accept that.")
        if not server.available(tool):
            raise Conflict(f"Unknown tool: {tool}")

    async def _check_upstream(self) -> None:
        """After a wait, the server may have restarted or changed. Find out before the approval is spent."""
        exchange = self.exchange
        await listings.refresh_pins(exchange, always=True)
        if exchange.session and exchange.session.upstream:
            ping = messages.request(f"{OWN_ID}ping-{self.asked.request[:16]}", "ping", {})
            answer = await upstream.ask(exchange.upstream, ping, exchange.upstream_headers)
            if answer.response.is_client_error:
                raise upstream.SessionEnded

    async def _wait(self, step: Step, since: int) -> bool:
        """Sleep until the review changes, holding no thread. False means that the request must answer now."""
        review, gone = step.review, self.exchange.gone
        if time.monotonic() >= self.until or hub.closing or gone.done():
            return False
        with hub.watch(review.pk, (review._meta.label, review.revision), since=since) as changed:
            gone.add_done_callback(wake := lambda _: changed.set())
            while (left := self.until - time.monotonic()) > 0:
                await self._send_progress(review)
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, 1 if step.obstacle else PROGRESS_SECONDS)):
                        await changed.wait()
                if changed.is_set() or step.obstacle:  # Nothing announces that an obstacle has gone.
                    break
            gone.remove_done_callback(wake)
        return True

    async def _send_progress(self, review: Review) -> None:
        token = messages.meta_of(self.request).get("progressToken")
        if token is not None and self.exchange.can_stream:
            self.beats += 1
            # Tiny, since progress must grow and the tool's own comes after.
            said = {"progress": self.beats / 1e6, "message": f"Waiting for a person: {review.url}"}
            await self.exchange.stream(
                messages.notification("notifications/progress", progressToken=token, **said)
            )

    async def _make(self, step: Step, paused: sessions.Paused | None) -> tuple[Message | None, Review]:
        """The reply is None if a person must see it first."""
        assert step.lease
        exchange, call, review = self.exchange, step.lease.call, step.review
        reply, outcome = await forwarding.forward(exchange, self.request, step, paused)
        result = messages.object_in(reply, "result")
        if result.get("resultType") == "input_required" and not step.holds_result:
            await in_thread(partial(services.pause, call), outcome_threads)
            state = sessions.Paused(review.pk, call.number, result.get("requestState"))
            result["requestState"] = sessions.state_of(exchange.connection, state)
            return reply, review
        try:
            finish = partial(services.finish, exchange.connection, self.asked, call, outcome)
            review = await in_thread(finish, outcome_threads)
        except (DatabaseError, InterfaceError):
            # The tool has run. An error that said otherwise would invite a second call.
            if step.holds_result:
                return messages.text_result("The call was made, but its result was lost."), review
            return reply, review
        if isinstance(outcome, forwarding.NoSession):
            raise upstream.SessionEnded
        if step.holds_result or review.execution == Execution.CLAIMED:
            return None, review
        return _with_note(reply, review), review


def _with_note(reply: Message, review: Review) -> Message:
    """The model must hear of an edit, or it would report the call that it proposed."""
    if review.was_edited and isinstance(content := messages.object_in(reply, "result").get("content"), list):
        content.append({"type": "text", "text": feedback_on(review).message})
    return reply


def _ending(review: Review) -> Message:
    """For a call that did not run, or whose result a person has reviewed."""
    result = review.result
    if review.execution == Execution.VOID:
        return messages.text_result(feedback_on(review).message)
    if result == WITHHELD:
        return messages.text_result("The call was made, but a person withheld its result. Do not repeat it.")
    if review.execution == Execution.UNKNOWN:
        return messages.text_result("Nobody knows whether the call took effect. Do not repeat it.")
    if review.execution == Execution.FAILED:
        return messages.text_result(str(result.get("error") if isinstance(result, dict) else result))
    if isinstance(result, dict) and isinstance(result.get("content"), list):
        return _with_note({"result": dict(result, content=list(result["content"]))}, review)
    return _with_note(messages.text_result(display.as_text(result), is_error=False), review)


def _still_waiting(step: Step, tool: str) -> str:
    review, again = step.review, f"Call {tool} again with the same arguments"
    if review.is_pending:
        said = f"Pending review: a person has yet to decide, at {review.url}. It was not executed."
        return f"{said} {again} to go on waiting."
    if review.execution == Execution.CLAIMED:
        return f"The call was made, and a person has yet to release its result. {again} to fetch it."
    return f"The call was not executed. {step.obstacle} {again} later."
