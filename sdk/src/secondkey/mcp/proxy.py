"""The relay. It holds `tools/call`, and passes everything else through."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from secondkey import adapting, flows, protocol
from secondkey.errors import SecondkeyError
from secondkey.mcp import messages, outcomes
from secondkey.mcp.calls import Attendant, Call, cancelled_form, elicit_result
from secondkey.mcp.messages import Message
from secondkey.mcp.session import OWN_ID, Session

HOLD_SECONDS = 45  # The TypeScript SDK gives up after 60.
SHORT_HOLD_SECONDS = 4  # For the Python SDK, which the OpenAI Agents SDK tells to give up after 5.
SHORTEST_HOLD_SECONDS = 1.5  # Time for a call that policy allows.
ASK_HUMAN = {
    "name": "ask_human",
    "description": "Ask a person, and get their answer. Use it for a fact or a choice that only they have.",
    "inputSchema": {
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    },
}


class Proxy:
    def __init__(self, session: Session, write: Callable[[bytes], None]) -> None:
        self.session, self.write = session, write
        self.upstream, self.settings = session.upstream, session.settings
        self.calls: dict[Call, None] = {}  # A set that keeps their order.
        self._client_name = ""
        self._attending: dict[Any, asyncio.Task[None]] = {}
        self._to_amend: dict[Any, Message] = {}
        self._about_tasks: dict[Any, Message] = {}
        self._questions: dict[Any, asyncio.Task[None]] = {}

    # From the client

    def from_client(self, line: bytes) -> None:
        try:
            message = messages.parse(line)
        except ValueError as error:
            return self._reply(messages.error(None, messages.PARSE_ERROR, f"Not valid JSON: {error}"))
        if not isinstance(message, dict) or not isinstance(message.get("id"), str | int | None):
            return self._reply(
                messages.error(None, messages.INVALID_REQUEST, "Send one request a line, and no batch.")
            )

        method, params = message.get("method"), messages.params_of(message)
        self._note_client(message)
        if method == "tools/call":
            return self._start_call(message)
        if method == "notifications/cancelled" and (
            task := self._attending.get(str(params.get("requestId")))
        ):
            task.cancel()
            return None
        if method in ("initialize", "server/discover", "tools/list"):
            self._to_amend[message.get("id")] = message
        if method in ("tasks/get", "tasks/result", "tasks/cancel"):
            self._about_tasks[message.get("id")] = message
        return self.upstream.send(message)

    def _note_client(self, message: Message) -> None:
        meta, params = messages.meta_of(message), messages.params_of(message)
        is_handshake = message.get("method") == "initialize"
        if isinstance(info := params.get("clientInfo") if is_handshake else meta.get(messages.CLIENT), dict):
            self._client_name = str(info.get("name"))
        capabilities = params.get("capabilities") if is_handshake else meta.get(messages.CAPABILITIES)
        if self.settings.elicit and isinstance(capabilities, dict):
            capabilities["elicitation"] = {**(capabilities.get("elicitation") or {}), "form": {}}

    def _start_call(self, request: Message) -> None:
        params, id = messages.params_of(request), request.get("id")
        if id is None:
            return  # A notification must not be a way to run a tool.
        if not (isinstance(params.get("name"), str) and isinstance(params.get("arguments"), dict | None)):
            self._reply(
                messages.error(
                    id, messages.INVALID_PARAMS, "A call needs a name, and an object of arguments."
                )
            )
            return
        if self.session.observes(params["name"]):
            self.session.pass_on(request)
            return
        task = self._attending[str(id)] = self.session.spawn(self._attend(request))
        task.add_done_callback(lambda _: self._attending.pop(str(id), None))

    async def _attend(self, request: Message) -> None:
        usual = SHORT_HOLD_SECONDS if self._client_name == "mcp" else HOLD_SECONDS
        hold = max(usual if self.settings.hold is None else self.settings.hold, SHORTEST_HOLD_SECONDS)
        me = Attendant(request, time.monotonic() + hold)
        call = await self._call_for(me)
        call.attend(me)
        try:
            reply = await self._follow(call, me)
        except Exception as error:
            protocol.logger.exception("A call failed in the proxy.")
            reply = messages.error(
                None, messages.INTERNAL_ERROR, f"secondkey-mcp failed: {type(error).__name__}"
            )
        except asyncio.CancelledError:
            if call.attendant is me and call.is_upstream:
                self.calls.pop(call, None)
                call.task.cancel()
            raise
        finally:
            if call.attendant is me:
                call.attend(None)
        if isinstance(reply.get("result"), dict) and messages.is_stateless(request):
            reply["result"].setdefault("resultType", "complete")
        self._reply(reply | {"jsonrpc": "2.0", "id": request["id"]})

    async def _call_for(self, me: Attendant) -> Call:
        """A repeat joins a call that waits. Beside one that is under way, it is a call of its own."""
        params = messages.params_of(me.request)
        # With the person, so that nobody joins a review that was left open for someone else.
        person = filter(None, [self.settings.on_behalf_of])
        key = adapting.key_for(
            "mcp", self.upstream.identity, params["name"], params.get("arguments") or {}, *person
        )
        while twins := [
            call for call in self.calls if call.key == key and not (call.is_upstream and call.attendant)
        ]:
            if twins[0].waiting_on or not twins[0].attendant or time.monotonic() >= me.until:
                return twins[0]
            await asyncio.sleep(0.01)
        call = Call(self.session, key, params, others=self.calls)
        self.calls[call] = None
        return call

    async def _follow(self, call: Call, me: Attendant) -> Message:
        token, beats = messages.meta_of(me.request).get("progressToken"), itertools.count(1)
        while call.attendant is me:
            if call.task.done():
                self.calls.pop(call, None)
                return call.task.result()
            if call.interim:
                interim, call.interim = call.interim, None
                return interim
            left = me.until - time.monotonic()
            if left <= 0 and not call.is_upstream:
                return messages.text_result(_still_waiting(call))
            if call.waiting_on and token is not None:
                # Tiny, since progress must grow and the tool's own comes after.
                said = {
                    "progress": next(beats) / 1e6,
                    "message": f"Waiting for a person: {call.waiting_on.url}",
                }
                self._reply(messages.notification("notifications/progress", progressToken=token, **said))
            call.changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(call.changed.wait(), min(left, 5) if left > 0 else 0.5)
        return messages.text_result(f"A later, identical call to {call.name} has taken this one's place.")

    # From the server behind

    def from_upstream(self, line: bytes) -> None:
        try:
            message = messages.read_reply(line)
            id, method = message.get("id"), message.get("method")
            hash(id)
        except (ValueError, AttributeError, TypeError):
            return self.write(line)
        if method is None and str(id).startswith(OWN_ID):
            self.session.take_reply(message)
        elif method is None and id in self._to_amend:
            self._reply(self._amended(self._to_amend.pop(id), message))
        elif method is None and id in self._about_tasks:
            self._note_task(self._about_tasks.pop(id), message)
            self.write(line)
        elif method == "notifications/progress":
            self._note_progress(messages.params_of(message).get("progressToken"))
            self.write(line)
        elif id is not None and self.session.is_for_reviewers(message):
            # Nothing on the wire says which call it belongs to, so it goes with the latest.
            owner = max(
                (call for call in self.calls if call.sent_at), key=attrgetter("sent_at"), default=None
            )
            self._questions[id] = self.session.spawn(self._answer(message, owner))
            if owner:
                owner.questions.append(self._questions[id])
        elif method == "notifications/cancelled" and (
            question := self._questions.get(messages.params_of(message).get("requestId"))
        ):
            question.cancel()
        else:
            self.write(line)
        return None

    def _note_task(self, request: Message, reply: Message) -> None:
        task_id, claims = str(messages.params_of(request).get("taskId")), self.session.claims_by_task
        if task_id in claims and (outcome := outcomes.of_task(request["method"], reply)):
            self.session.start_report(claims.pop(task_id), outcome)

    def _note_progress(self, token: Any) -> None:
        for call in self.calls:
            if call.sent_at and call.attendant:
                call.has_begun |= messages.meta_of(call.attendant.request).get("progressToken") == token

    def _amended(self, request: Message, reply: Message) -> Message:
        if request["method"] != "tools/list":
            if self.settings.ask_human and "result" in reply:
                reply["result"].setdefault("capabilities", {}).setdefault("tools", {})
            return reply
        if self.settings.ask_human and reply.get("error", {}).get("code") == messages.METHOD_NOT_FOUND:
            fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            reply = {
                "jsonrpc": "2.0",
                "id": reply["id"],
                "result": {"tools": [], **(fresh if messages.is_stateless(request) else {})},
            }
        result = reply.get("result", {})
        self.session.note_tools(result)
        if "tools" in result and not result.get("nextCursor") and self.session.is_ask_human("ask_human"):
            result["tools"].append(ASK_HUMAN)
        return reply

    async def _answer(self, request: Message, owner: Call | None) -> None:
        result: Message = {"action": "cancel"}
        try:
            if owner:
                result = await owner.elicit(request["params"])
            else:
                review = await self.session.client.run(flows.send(self.session.question(request["params"])))
                result = elicit_result(await self.session.client.wait(review, float("inf")))
        except SecondkeyError as error:
            result = cancelled_form(error)
        finally:
            self._questions.pop(request["id"], None)
            self.upstream.send({"jsonrpc": "2.0", "id": request["id"], "result": result})

    # Ending

    def give_up(self) -> None:
        """The client has gone. Pending reviews stay, for a later process to join."""
        under_way = {
            str(call.attendant.request["id"]) for call in self.calls if call.is_upstream and call.attendant
        }
        for id in self._attending.keys() - under_way:
            self._attending[id].cancel()

    async def close(self) -> None:
        for call in self.calls:
            call.task.cancel()
        await asyncio.gather(*(call.task for call in self.calls), return_exceptions=True)
        await self.session.close()

    def _reply(self, message: Message) -> None:
        self.write(messages.encode(message))


def _still_waiting(call: Call) -> str:
    again = f"Call {call.name} again with the same arguments"
    if review := call.waiting_on:
        what = (
            "The question has no answer yet" if review.data["kind"] == "question" else "It was not executed"
        )
        return (
            f"Pending review: a person has yet to decide, at {review.url}. {what}. {again} to go on waiting."
        )
    if call.has_begun:
        return f"The call has no result yet, and may be running. {again} to go on waiting."
    return f"The call was not executed. {call.trouble or 'Secondkey has not answered yet.'} {again} later."
