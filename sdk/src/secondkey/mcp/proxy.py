"""The relay. It holds `tools/call`, and passes everything else through."""

import asyncio
import itertools
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from secondkey import adapting, flows, protocol
from secondkey.async_client import AsyncClient
from secondkey.errors import SecondkeyError
from secondkey.flows import Flow
from secondkey.mcp import messages
from secondkey.mcp.calls import Attendant, Call, elicit_result
from secondkey.mcp.messages import Message
from secondkey.mcp.upstreams import Http, Upstream
from secondkey.review import Review

HOLD_SECONDS = 45  # The TypeScript SDK gives up after 60.
SHORT_HOLD_SECONDS = 4  # For the Python SDK, which the OpenAI Agents SDK tells to give up after 5.
SHORTEST_HOLD_SECONDS = 1.5  # Time for a call that policy allows.
REPORT_SECONDS = 0.5
OWN_ID = "secondkey-"
ASK_HUMAN = {
    "name": "ask_human",
    "description": "Ask a person, and get their answer. Use it for a fact or a choice that only they have.",
    "inputSchema": {
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    },
}


@dataclass(frozen=True)
class Settings:
    hold: float | None = None
    prefix: str = ""
    ask_human: bool = True
    elicit: bool = False


class Proxy:
    def __init__(
        self, upstream: Upstream, client: AsyncClient, write: Callable[[bytes], None], settings: Settings
    ) -> None:
        self.upstream, self.client, self.write, self.settings = upstream, client, write, settings
        self.run_id = f"mcp-{protocol.new_id()[:12]}"
        self.tools: dict[str, Message] = {}
        self.calls: dict[Call, int] = {}
        self.tasks: set[asyncio.Task[Any]] = set()
        self._numbers = itertools.count(1)
        self._client_name = ""
        self._attending: dict[Any, asyncio.Task[None]] = {}
        self._to_amend: dict[Any, Message] = {}
        self._upstream_calls: dict[str, tuple[Call, asyncio.Future[Message]]] = {}
        self._questions: dict[Any, tuple[Call | None, asyncio.Task[None]]] = {}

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
            return self._hold(message)
        if method == "notifications/cancelled" and (
            task := self._attending.get(str(params.get("requestId")))
        ):
            task.cancel()
            return None
        if method in ("initialize", "server/discover", "tools/list"):
            self._to_amend[message.get("id")] = message
        return self.upstream.send(message)

    def _note_client(self, message: Message) -> None:
        meta, params = messages.meta_of(message), messages.params_of(message)
        is_handshake = message.get("method") == "initialize"
        if isinstance(info := params.get("clientInfo") if is_handshake else meta.get(messages.CLIENT), dict):
            self._client_name = str(info.get("name"))
        capabilities = params.get("capabilities") if is_handshake else meta.get(messages.CAPABILITIES)
        if self.settings.elicit and isinstance(capabilities, dict):
            capabilities["elicitation"] = {**(capabilities.get("elicitation") or {}), "form": {}}

    def _hold(self, request: Message) -> None:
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
        task = self._attending[str(id)] = self._spawn(self._attend(request))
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
        key = adapting.key_for("mcp", self.upstream.identity, params["name"], params.get("arguments") or {})
        while twins := [
            call for call in self.calls if call.key == key and not (call.is_upstream and call.attendant)
        ]:
            if twins[0].waiting_on or not twins[0].attendant or time.monotonic() >= me.until:
                return twins[0]
            await asyncio.sleep(0.01)
        call = Call(self, key, params)
        self.calls[call] = next(self._numbers)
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
                return messages.text_result(_not_yet(call))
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
            if id in self._upstream_calls and not (future := self._upstream_calls[id][1]).done():
                future.set_result(message)
        elif method is None and id in self._to_amend:
            self._reply(self._amended(self._to_amend.pop(id), message))
        elif id is not None and self.is_for_reviewers(message):
            # Nothing on the wire says which call it belongs to, so it goes with the latest.
            owner = next((call for call, _ in reversed(self._upstream_calls.values())), None)
            self._questions[id] = owner, self._spawn(self._answer(message, owner))
        elif method == "notifications/cancelled" and (
            asked := self._questions.get(messages.params_of(message).get("requestId"))
        ):
            asked[1].cancel()
        else:
            self.write(line)
        return None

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
        self.tools |= {tool["name"]: tool for tool in result.get("tools", [])}
        if "tools" in result and not result.get("nextCursor") and self.is_ask_human("ask_human"):
            result["tools"].append(ASK_HUMAN)
        return reply

    async def _answer(self, request: Message, owner: Call | None) -> None:
        result: Message = {"action": "cancel"}
        try:
            if owner:
                result = await owner.elicit(request["params"])
            else:
                with suppress(SecondkeyError):
                    review = await self.client.run(flows.send(self.question(request["params"])))
                    result = elicit_result(await self.client.wait(review, float("inf")))
        finally:
            self._questions.pop(request["id"], None)
            self.upstream.send({"jsonrpc": "2.0", "id": request["id"], "result": result})

    # For calls

    def number_of(self, call: Call) -> int:
        return self.calls[call]

    def is_ask_human(self, name: str) -> bool:
        return self.settings.ask_human and name == "ask_human" and name not in self.tools

    def is_for_reviewers(self, request: Message) -> bool:
        """Never a URL to open: consent to that is the client's user's, and is no approval."""
        is_form = messages.params_of(request).get("mode", "form") == "form"
        return self.settings.elicit and request.get("method") == "elicitation/create" and is_form

    def question(self, params: Message) -> protocol.Request[Review]:
        about = {"MCP server": self.upstream.name}
        return protocol.ask(
            str(params.get("message")),
            params.get("requestedSchema"),
            {"run_id": self.run_id, "context": about},
        )

    async def learn_tool(self, call: Call, request: Message) -> None:
        """Stateless HTTP refuses a call without the headers that its schema names, wasting the approval."""
        if not (isinstance(self.upstream, Http) and messages.is_stateless(request)):
            return
        params: Message = {
            "_meta": {
                key: value for key, value in messages.meta_of(request).items() if key != "progressToken"
            }
        }
        while call.name not in self.tools:
            result = (await self.call_upstream(call, params, "tools/list")).get("result", {})
            self.tools |= {tool["name"]: tool for tool in result.get("tools", [])}
            if result.get("nextCursor") in (None, params.get("cursor")):
                return
            params = params | {"cursor": result["nextCursor"]}

    async def call_upstream(self, call: Call, params: Message, method: str = "tools/call") -> Message:
        id, future = f"{OWN_ID}{next(self._numbers)}", asyncio.Future[Message]()
        self._upstream_calls[id] = call, future
        try:
            self.upstream.send(
                messages.request(id, method, params), self.tools.get(call.name, {}).get("inputSchema")
            )
            return await future
        except asyncio.CancelledError:
            self.upstream.send(messages.notification("notifications/cancelled", requestId=id))
            raise
        finally:
            del self._upstream_calls[id]
            for owner, task in self._questions.values():
                if owner is call:
                    task.cancel()

    async def report(self, flow: Flow[None]) -> None:
        """Mostly before the reply, after which a client may end us. A slow server does not delay it."""
        await asyncio.wait([self._spawn(self.client.run(flow, retry_for=120))], timeout=REPORT_SECONDS)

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
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=3)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
        return task

    def _reply(self, message: Message) -> None:
        self.write(messages.encode(message))


def _not_yet(call: Call) -> str:
    again = f"Call {call.name} again with the same arguments"
    if review := call.waiting_on:
        what = (
            "The question has no answer yet" if review.data["kind"] == "question" else "It was not executed"
        )
        return (
            f"Pending review: a person has yet to decide, at {review.url}. {what}. {again} to go on waiting."
        )
    return f"The call was not executed. {call.trouble or 'Secondkey has not answered yet.'} {again} later."
